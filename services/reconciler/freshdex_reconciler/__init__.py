"""The reconciler repairs whatever the fast path lost."""

from functools import partial

from freshdex.registry import changes
from freshdex.runtime.context import Runtime
from freshdex.runtime.service import Service
from freshdex_reconciler import collector, gauges, permissions, recheck, relay, requeue
from freshdex_reconciler.auditor import Auditor
from freshdex_reconciler.scheduler import Scheduler


async def start(runtime: Runtime) -> None:
    supervisor = runtime.supervisor
    await Scheduler(runtime).start()
    supervisor.every(0.5, "requeue", partial(requeue.republish_overdue, runtime))
    for name in runtime.sources:
        supervisor.every(0.25, f"recheck-{name}", partial(recheck.hint_due_rechecks, runtime, name))
        permissions.start(runtime, name)
    supervisor.spawn("gauges", partial(gauges.keep_current, runtime))
    supervisor.every(0.2, "change-numbers", partial(changes.number, runtime.db))
    supervisor.every(0.25, "change-relay", partial(relay.publish_changes, runtime))
    supervisor.every(min(60.0, max(0.5, runtime.config.erase_after / 10)), "eraser", partial(collector.erase, runtime))

    index = await runtime.open_index()
    supervisor.every(0.5, "collector", partial(collector.collect, runtime, index))
    auditor = Auditor(runtime, index)
    supervisor.every(1.0, "late-writer", auditor.write_overdue)
    supervisor.every(1.0, "auditor", auditor.check)
    runtime.readiness.append(auditor.waiting_for)


SERVICE = Service("reconciler", start)
