"""The detector turns signs of change into hints."""

from functools import partial

from freshdex.registry import feeds
from freshdex.runtime.context import Runtime, patiently
from freshdex.runtime.service import Service
from freshdex.sources import Pushable, Watchable
from freshdex_detector.hooks import ROUTES, Hooks
from freshdex_detector.intake import Intake
from freshdex_detector.poller import Poller
from freshdex_detector.watcher import Watcher


async def start(runtime: Runtime) -> Hooks:
    hooks = Hooks({})
    for name, source in runtime.sources.items():
        intake = Intake(runtime, name)
        await patiently(partial(feeds.register, runtime.db, name, source.feed.name if source.feed else None))
        if source.feed:
            poller = Poller(runtime, name, source.feed, intake)
            runtime.supervisor.spawn(f"feed-{name}", poller.run)
            runtime.readiness.append(poller.waiting_for)
        if isinstance(source, Watchable):
            watcher = Watcher(runtime, name, source, intake)
            runtime.supervisor.spawn(f"watch-{name}", watcher.run)
            runtime.readiness.append(watcher.waiting_for)
        if isinstance(source, Pushable):
            hooks.receivers[name] = source, intake
    return hooks


SERVICE = Service("detector", start, ROUTES, needs_bus=False)
