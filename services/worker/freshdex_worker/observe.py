"""The first stage. It needs neither the embedder nor Milvus, so neither can hold up a delete."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from freshdex import content
from freshdex.actors import Pool
from freshdex.domain import Lane, Stage
from freshdex.errors import ReadersUnknownError, RefusedError, SourceUnavailableError, TransientError, UnreadableError
from freshdex.registry import health, observations, schedule
from freshdex.registry.leases import Lease
from freshdex.registry.observations import Claim, Present, Withdrawn
from freshdex.runtime.context import Runtime
from freshdex.sources import Document
from freshdex.sources.absence import fetch_unless_gone
from freshdex.telemetry import metrics
from freshdex.telemetry.traces import link_to, span
from freshdex_worker.consumer import log_not_indexed, retry_later
from freshdex_worker.measures import count_failure, count_lags
from freshdex_worker.read import Extractor

_GATHER = 0.002
_GATHER_BULK = 0.05
"""Seconds for which a batch's first result waits for the rest, to be stored with them."""


class _UnexpectedAbsenceError(UnreadableError):
    """No event spoke of a delete, and an unmounted volume looks the same."""


@dataclass(frozen=True, slots=True)
class _Failed:
    claim: Claim
    error: Exception


_Outcome = Present | Withdrawn | _Failed


class Observer:
    def __init__(self, runtime: Runtime, name: str, reader: Extractor) -> None:
        self._runtime = runtime
        self._name = name
        self._source = runtime.sources[name]
        self._budget = runtime.config.sources[name].budget
        self._pace = runtime.paces[name]
        limit = self._source.settings.concurrency
        # Under a limit, only live edits may take the last turn.
        express = Lane.NORMAL if limit else Lane.REMOVAL
        self._fetchers = Pool(runtime.supervisor, f"fetch-{name}", max(1, (limit or 8) - 1), express=express)
        self._in_memory = asyncio.Semaphore(limit or 8)
        self._checking = asyncio.Lock()
        self._checked_at = 0.0
        self._reader = reader

    async def observe(self, lease: Lease) -> None:
        lane = lease.queue.lane
        async with asyncio.TaskGroup() as group:
            running = {
                group.create_task(self._schedule(lease, claim))
                for claim in await observations.claim(self._runtime.db, lease, self._source.settings.read_lag or 0.0)
            }
            # Results are stored as they come, so that a slow fetch holds up no other document.
            while running:
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                finished, running = await asyncio.wait(running, timeout=_GATHER_BULK if lane is Lane.BULK else _GATHER)
                await self._record(lease, [outcome for task in finished if (outcome := task.result())])

    async def _schedule(self, lease: Lease, claim: Claim) -> _Outcome | None:
        """A fetcher is free again before its document is parsed, so what waits for a parser is bounded here."""
        async with self._in_memory if lease.queue.lane is Lane.BULK else nullcontext():
            return await self._look(lease, claim)

    async def _fetch(self, claim: Claim, lane: Lane) -> Document | None:
        with span("fetch", {"id": claim.doc_id}):
            link_to(claim.traces or ())
            return await fetch_unless_gone(partial(self._ask_source, claim, lane), self._check_root)

    async def _ask_source(self, claim: Claim, lane: Lane) -> Document | None:
        async with self._pace.turn(is_live=lane.is_live):
            return await self._source.fetch(claim.doc_id)

    async def _look(self, lease: Lease, claim: Claim) -> _Outcome | None:
        lane = lease.queue.lane
        document: Document | None = None
        try:
            if (document := await self._fetchers.ask(lane, partial(self._fetch, claim, lane))) is None:
                if claim.on_spec and claim.fingerprint is not None:
                    raise _UnexpectedAbsenceError("it was not found, and the next sweep decides whether it is gone")
                return Withdrawn(claim, "absent")
            return await self._reader.read(lease, claim, document)
        except RefusedError as error:
            log_not_indexed(self._name, claim.doc_id, str(error))
            count_failure(self._name, error, "source")
            return Withdrawn(claim, "refused", document.version if document else error.version, str(error))
        except Exception as error:  # noqa: BLE001 - one bad document never stops the others
            return _Failed(claim, error)

    async def _check_root(self) -> None:
        """One check serves every absence that was seen before it began."""
        asked_at = time.monotonic()
        async with self._checking:
            if self._checked_at < asked_at:
                async with self._pace.turn(is_live=True):
                    began = time.monotonic()
                    await self._source.check()
                self._checked_at = began

    async def _record(self, lease: Lease, outcomes: Sequence[_Outcome]) -> None:
        if any(one.claim.attempts and not _is_transient(one) for one in outcomes):
            await health.note(self._runtime.db, self._name, "fetch", None)
        if withdrawn := [outcome for outcome in outcomes if isinstance(outcome, Withdrawn)]:
            with span("withdraw", {"documents": len(withdrawn)}):
                lags = await observations.record_withdrawn(self._runtime.db, lease, withdrawn, self._budget)
            count_lags(self._name, lags)
        if present := [outcome for outcome in outcomes if isinstance(outcome, Present)]:
            await self._record_present(lease, present)
        for outcome in outcomes:
            if isinstance(outcome, _Failed):
                await self._record_failure(lease, outcome.claim, outcome.error)
            metrics.observations.add(1, {"source": self._name, "outcome": _label(outcome)})

    async def _record_present(self, lease: Lease, documents: Sequence[Present]) -> None:
        try:
            behind = await observations.record_present(
                self._runtime.db, lease, documents, self._budget, content.PARSER_VERSION
            )
        except TransientError:
            raise
        except Exception as error:  # noqa: BLE001 - find the document that cannot be stored, and store the rest
            if len(documents) == 1:
                await self._record_failure(lease, documents[0].claim, error)
                return
            for document in documents:
                await self._record_present(lease, [document])
        else:
            for generation, queued in behind.items():
                await self._runtime.bus.enqueue(Stage.PUBLISH, self._name, queued, generation)

    async def _record_failure(self, lease: Lease, claim: Claim, error: Exception) -> None:
        db = self._runtime.db
        count_failure(self._name, error, "source")
        if isinstance(error, _UnexpectedAbsenceError):
            await observations.record_unreadable(db, lease, claim, str(error), withhold=True)
            await schedule.request(db, [self._name])
            return
        if isinstance(error, UnreadableError):
            if claim.reason != str(error):
                log_not_indexed(self._name, claim.doc_id, str(error))
            is_restricted = claim.readers is not None or isinstance(error, ReadersUnknownError)
            await observations.record_unreadable(db, lease, claim, str(error), withhold=is_restricted)
            return
        if isinstance(error, SourceUnavailableError):
            await health.note(db, self._name, "fetch", str(error))
        await retry_later(db, lease, claim.key, claim.doc_id, claim.attempts, error)


def _is_transient(outcome: _Outcome) -> bool:
    return isinstance(outcome, _Failed) and not isinstance(outcome.error, UnreadableError)


def _label(outcome: _Outcome) -> str:
    if isinstance(outcome, Present):
        return "changed" if outcome.fingerprint != outcome.claim.fingerprint else "unchanged"
    return outcome.presence if isinstance(outcome, Withdrawn) else "failed"
