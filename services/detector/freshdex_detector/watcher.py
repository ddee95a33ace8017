"""One actor for each source that can be watched."""

from contextlib import aclosing

from freshdex.domain import Trigger
from freshdex.errors import TransientError
from freshdex.registry import health
from freshdex.runtime.context import Runtime
from freshdex.sources import Watchable
from freshdex_detector.intake import Intake


class Watcher:
    """If a hint cannot be stored, the actor fails. Its new watch asks for a sweep, so nothing is lost."""

    def __init__(self, runtime: Runtime, name: str, source: Watchable, intake: Intake) -> None:
        self._runtime = runtime
        self._name = name
        self._source = source
        self._intake = intake
        self._settled = False

    async def waiting_for(self) -> str | None:
        return None if self._settled else f"the watch on {self._name} is not in place"

    async def run(self) -> None:
        is_in_place = False
        try:
            async with aclosing(self._source.watch()) as watch:
                async for changes in watch:
                    with self._runtime.supervisor.job():
                        await self._intake.submit(changes, Trigger.WATCH)
                    if not is_in_place:
                        await self._settle(None)
                        is_in_place = True
        except TransientError as error:
            await self._settle(str(error))  # an unhealthy source is no reason to turn away the others' work
            raise
        await self._settle(None)

    async def _settle(self, problem: str | None) -> None:
        await health.note(self._runtime.db, self._name, "watch", problem)
        self._settled = True
