"""The promises that no single answer shows. Each function returns its violations."""

import asyncio
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import asyncpg

from benchmarks.consistency import Trial
from benchmarks.faults.caller import LONGEST_OUTAGE, Caller
from benchmarks.history import Exchange, History, clock
from freshdex.testing.embedder import HashingEmbedder
from tests.support.cms import Cms
from tests.support.waiting import eventually

HOOKED = "hooked"
"""A source that has only webhooks, so that no sweep hides a lost one."""
_BACKLOG = 1500
_SLACK = 3.0


class Periods(list[list[float]]):
    @contextmanager
    def during(self) -> Iterator[None]:
        self.append(period := [time.time(), math.inf])
        try:
            yield
        finally:
            period[1] = time.time()

    def overlap(self, start: float, end: float) -> bool:
        return any(began <= end and start <= ended for began, ended in self)


@dataclass(frozen=True, slots=True)
class Excuses:
    withheld: Periods = field(default_factory=Periods)
    """After a restore, documents are away until they have been fetched. On a full disk, Milvus Lite drops rows."""
    forgotten: Periods = field(default_factory=Periods)
    """A restore or a retirement drops vectors."""
    late_requests: Periods = field(default_factory=Periods)
    """A frozen worker wakes up, and sends what it was about to."""


class Receipts(list[str]):
    """Stands in for an embedder's list of texts, and notes when each came."""

    def __init__(self) -> None:
        self.times: list[tuple[float, str]] = []

    def __iadd__(self, texts: Iterable[str]) -> Receipts:
        self.times += [(time.time(), wording) for text in texts for wording in _wordings(text)]
        return self


def embedded_again(exchanges: Sequence[Exchange], receipts: Mapping[str, Receipts], excuses: Excuses) -> list[str]:
    """A vector may be lost in flight. One that a search has shown is stored. `receipts` is by pipeline."""
    shown_at: dict[tuple[str, str], float] = {}
    for exchange in exchanges:
        pipeline = next(name for name in receipts if exchange.answer["generation"].startswith(name))
        for result in exchange.answer["results"]:
            for wording in _wordings(result["text"]):
                shown_at.setdefault((pipeline, wording), exchange.answered_at)
    return [
        f"embedded again: {wording}, by {pipeline} at {clock(at)}, {at - shown:.1f} s after a search had shown it"
        for pipeline, received in receipts.items()
        for at, wording in received.times
        if (shown := shown_at.get((pipeline, wording), math.inf)) + _SLACK < at  # a hung request is answered late
        and not excuses.forgotten.overlap(shown - _SLACK, at)
        and not excuses.late_requests.overlap(at - 2 * _SLACK, at)
    ]


async def went_back(dsn: str) -> list[str]:
    """The source's versions only rise. An older one may stand for too short a time to be seen by a search."""
    rows = await _from_registry(
        dsn,
        """
        SELECT * FROM (
            SELECT doc_id, version::int, lag(version::int) OVER (PARTITION BY doc_id ORDER BY id) AS before
            FROM freshdex.history WHERE source = 'docs' AND kind IN ('added', 'changed', 'altered')
        ) steps WHERE version < before
        """,
    )
    return [f"went back: {doc_id}, from version {before} to {version}" for doc_id, version, before in rows]


async def deleted_in_error(dsn: str, history: History) -> list[str]:
    """Such a document may be back before a search misses it."""
    deletes = "SELECT doc_id, version, at FROM freshdex.history WHERE source = 'docs' AND kind = 'deleted'"
    return [
        f"deleted in error: {doc_id}, at {clock(at.timestamp())}, which the source had held since version {version}"
        for doc_id, version, at in await _from_registry(dsn, deletes)
        if all(one.chunks for one in history[doc_id] if int(one.version) > int(version) and one.since < at.timestamp())
    ]


async def stalled(api: Caller, dsn: str) -> list[str]:
    try:
        await asyncio.wait_for(api.idle(math.inf), LONGEST_OUTAGE)
    except TimeoutError:
        columns = "source, key, lane, attempts, reason, due_at::text, lease_until::text"
        pending = f"""
            SELECT NULL::smallint AS generation, {columns} FROM freshdex.documents WHERE wanted > done
            UNION ALL SELECT generation, {columns} FROM freshdex.publications WHERE wanted > done LIMIT 20
        """
        return [f"stalled: {[dict(row) for row in await _from_registry(dsn, pending)]}"]
    return []


async def lost_webhooks(api: Caller, acknowledged: Sequence[str]) -> list[str]:
    """One that is served may be pending too, since each event is followed by a second look."""
    answers = {one: await api.request("GET", f"/v1/documents/{HOOKED}", params={"id": one}) for one in acknowledged}
    return [f"lost: {one} is {found.get('state')}" for one, (_, found) in answers.items() if not found.get("chunks")]


async def differences(api: Caller, trial: Trial) -> list[str]:
    """Between the source and what is served and found, after one sweep."""

    async def is_refilled() -> bool:
        return "degraded" not in await api.ok("POST", "/v1/search", {"query": "any", "mode": "lexical"})

    await api.settle()
    await eventually(is_refilled, LONGEST_OUTAGE)
    found = []
    for doc_id, (*_, last) in trial.history.items():
        status, document = await api.request("GET", "/v1/documents/docs", params={"id": doc_id})
        if status == 404:  # right only for a deleted one, which has no chunks
            document = {"state": "unknown", "chunks": []}
        results = await api.search(f"{doc_id}x0", principals=sorted(last.readers), prefix=doc_id, limit=100)
        served = [chunk["text"] for chunk in document["chunks"]]
        if served != last.chunks or {result["text"] for result in results} != set(last.chunks):
            found.append(f"diverged: {doc_id} is {document['state']}, with {len(results)} of {len(last.chunks)} chunks")
    return found


async def blocked_by_bulk(api: Caller, hooked: Cms, embedders: Sequence[HashingEmbedder]) -> list[str]:
    """The backlog cannot be embedded until the edit is through."""
    is_through = asyncio.Event()

    async def hold_bulk(texts: list[str]) -> None:
        if any("backlog" in text for text in texts):
            await is_through.wait()

    for embedder in embedders:
        embedder.intercept = hold_bulk
    for number in range(_BACKLOG):
        hooked.put(f"backlog{number}", f"backlog {number}", readers=[HOOKED])
    await api.sweep(HOOKED)
    hooked.put("edit", "overtaking", readers=[HOOKED])
    try:
        async with asyncio.timeout(60):
            await api.hint("edit", source=HOOKED)
    except TimeoutError:
        return ["blocked: an edit waited for a backlog"]
    finally:
        is_through.set()
    await api.idle(LONGEST_OUTAGE)
    unserved = len(hooked.documents) - (await api.status(HOOKED))["documents"]
    return [f"blocked: {unserved} documents of the backlog were never served"] if unserved else []


async def _from_registry(dsn: str, statement: str) -> list[asyncpg.Record]:
    connection = await asyncpg.connect(dsn)
    try:
        return await connection.fetch(statement)
    finally:
        await connection.close()


def _wordings(text: str) -> list[str]:
    return re.findall(r"wording\d+", text)
