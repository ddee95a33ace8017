"""Lists each source, hints every difference, and publishes the drift."""

import time
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import structlog
from opentelemetry.trace import SpanKind

from freshdex.actors import log_failure
from freshdex.domain import Lane, Trigger, is_storable_id
from freshdex.errors import FreshdexError, TransientError, describe
from freshdex.registry import sweeps
from freshdex.registry.sweeps import Report, Sweep
from freshdex.runtime.context import Runtime, patiently
from freshdex.sources import Page
from freshdex.telemetry import metrics
from freshdex.telemetry.redaction import redact
from freshdex.telemetry.traces import continue_trace, span

log = structlog.get_logger()

_HOLD_DAYS = 7
_TYPES_SHOWN = 20


class Sweeper:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._intervals = {name: source.seconds_between_sweeps for name, source in runtime.config.sources.items()}
        self._scheduled: set[str] = set()

    async def start(self) -> None:
        runtime = self._runtime
        await patiently(lambda: sweeps.request(runtime.db, list(runtime.sources)))  # for what changed meanwhile
        for name in runtime.sources:  # a new configuration or version may take what the last one refused
            await patiently(partial(runtime.retry_failures, name))
        runtime.supervisor.every(0.25, "sweep-schedule", self._start_due)
        runtime.supervisor.spawn("sweep-requests", partial(runtime.bus.answer, "reconciler.sweep", self._on_request))

    async def sweep(self, name: str, *, confirm_empty: bool = False) -> Report:
        with span("sweep", {"source": name}):
            async with sweeps.begin(self._runtime.db, name) as sweep:
                started = time.monotonic()
                report = sweep.report
                await self._list(sweep)
                if report.complete and not report.listed and not confirm_empty:
                    await self._withhold(sweep)
                if not report.withheld:
                    await self._repair(sweep)
                report.seconds = round(time.monotonic() - started, 3)
                await sweep.finish(
                    verified=report.problem is None, read_lag=self._runtime.config.sources[name].read_lag or 0.0
                )
            await self._publish(report)
        return report

    async def _start_due(self) -> None:
        # A sweep that ends during the statement would look due once more.
        idle = {name: seconds for name, seconds in self._intervals.items() if name not in self._scheduled}
        for name in await sweeps.due(self._runtime.db, idle):
            self._scheduled.add(name)
            self._runtime.supervisor.start_job(f"sweep-{name}", self._sweep_on_schedule(name))

    async def _sweep_on_schedule(self, name: str) -> None:
        try:
            await self.sweep(name)
        finally:
            self._scheduled.discard(name)

    async def _on_request(self, request: Any, headers: Mapping[str, str]) -> object:
        with continue_trace("sweep request", [headers], SpanKind.SERVER):
            try:
                if request["source"] not in self._intervals:
                    raise TransientError("the reconciler's configuration lacks this source")
                return {"report": await self.sweep(request["source"], confirm_empty=request["confirm_empty"])}
            except FreshdexError as error:
                return {"error": describe(error)}

    async def _list(self, sweep: Sweep) -> None:
        report = sweep.report
        unsupported = Counter[str]()
        try:
            pages = self._runtime.sources[report.source].list()
            async for page in self._runtime.paces[report.source].each(pages):
                storable = [listed for listed in page if is_storable_id(listed.id)]
                if len(storable) < len(page):
                    log.warning("ids skipped: they are empty, too long or hold NUL", source=report.source)
                await sweep.add(storable)
                unsupported.update(page.unsupported if isinstance(page, Page) else ())
        except Exception as error:  # noqa: BLE001 - whatever ended it, the listing proves no absence
            log_failure("sweep incomplete", error, source=report.source)
            report.problem = redact(describe(error))
        else:
            report.complete = True
        report.unsupported, report.unsupported_types = unsupported.total(), dict(unsupported.most_common(_TYPES_SHOWN))

    async def _withhold(self, sweep: Sweep) -> None:
        report = sweep.report
        if await sweep.withhold_all(hold=_HOLD_DAYS * 86400.0):
            report.orphaned = report.withheld
            report.problem = (
                f"it suddenly lists nothing, so its documents are withheld. They return with the source, and are "
                f"deleted after {_HOLD_DAYS} days or by `freshdex sweep {report.source} --confirm-empty`."
            )
            log.warning("source is empty", source=report.source, reason=report.problem)

    async def _repair(self, sweep: Sweep) -> None:
        await sweep.compare()
        for lane, unlisted in ((Lane.REMOVAL, True), (Lane.BULK, False)):
            async for ids in sweep.ids_to_hint(unlisted=unlisted):
                await self._runtime.hint(sweep.report.source, dict.fromkeys(ids, lane), Trigger.SWEEP)

    async def _publish(self, report: Report) -> None:
        drift = {"missing": report.missing, "stale": report.stale, "orphaned": report.orphaned}
        for kind, count in drift.items():
            metrics.drift.add(count, {"source": report.source, "kind": kind})
        log.info("swept", source=report.source, listed=report.listed, complete=report.complete, **drift)
        try:
            await self._runtime.bus.publish_drift(report.source, report)
        except TransientError as error:
            log_failure("drift not published", error, source=report.source)
