"""The detector turns signs of change into hints."""

from freshdex.runtime.context import Runtime
from freshdex.runtime.service import Service
from freshdex.sources import Watchable
from freshdex_detector.intake import Intake
from freshdex_detector.watcher import Watcher


async def start(runtime: Runtime) -> None:
    for name, source in runtime.sources.items():
        intake = Intake(runtime, name)
        if isinstance(source, Watchable):
            watcher = Watcher(runtime, name, source, intake)
            runtime.supervisor.spawn(f"watch-{name}", watcher.run)
            runtime.readiness.append(watcher.waiting_for)


SERVICE = Service("detector", start)
