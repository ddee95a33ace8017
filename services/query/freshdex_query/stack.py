"""Readiness of all four services, for those who start them as one."""

from freshdex.registry import schedule
from freshdex.runtime.context import Runtime


class StackReadiness:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._swept = False

    async def waiting_for(self) -> str | None:
        for service in ("detector", "worker", "reconciler"):
            if reason := await self._runtime.bus.request(f"{service}.ready", None, timeout=2.0):
                return f"{service}: {reason}"
        # Until the first sweep, "nothing pending" would not mean "up to date".
        self._swept = self._swept or not await schedule.any_requested(self._runtime.db, list(self._runtime.sources))
        return None if self._swept else "the sources are being listed"
