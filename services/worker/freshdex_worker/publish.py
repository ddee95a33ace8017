"""The second stage: chunk, embed what is new, write to Milvus, and flip."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from freshdex.actors import Pool
from freshdex.content.chunk import CountTokens
from freshdex.domain import IndexRow
from freshdex.index.milvus import Index
from freshdex.index.writer import IndexWriter
from freshdex.registry import leases, publications
from freshdex.registry.leases import Lease
from freshdex.registry.publications import Claim, NewRow, Observed, Plan
from freshdex.runtime.context import Runtime
from freshdex.telemetry import metrics
from freshdex.telemetry.traces import tracer
from freshdex_worker.consumer import log_not_indexed, retry_later
from freshdex_worker.plan import make_plan
from freshdex_worker.vector_cache import VectorCache

_BYTES_AT_ONCE = 1_000_000
_ROWS_AT_ONCE = 128


@dataclass(frozen=True, slots=True)
class Publisher:
    runtime: Runtime
    count_tokens: CountTokens
    tokens_per_chunk: int
    chunkers: Pool
    vectors: VectorCache
    index: Index
    writer: IndexWriter

    async def publish(self, lease: Lease) -> None:
        claims = await publications.claim(self.runtime.db, lease, self.runtime.generation)
        for group in _groups(claims):
            await _Batch(self, lease, group).run()


def _groups(claims: Sequence[Claim]) -> Iterator[list[Claim]]:
    """Small documents first, and never much text in memory beside a large one."""
    group: list[Claim] = []
    for claim in sorted(claims, key=lambda claim: claim.size):
        if group and sum(member.size for member in group) + claim.size > _BYTES_AT_ONCE:
            yield group
            group = []
        group.append(claim)
    if group:
        yield group


class _Batch:
    """Documents that share statements and embedding requests, and succeed or fail each by itself."""

    def __init__(self, publisher: Publisher, lease: Lease, claims: Sequence[Claim]) -> None:
        self._publisher = publisher
        self._db = publisher.runtime.db
        self._lease = lease
        self._lane = lease.queue.lane
        self._attempts = {claim.key: claim.attempts for claim in claims}
        self._plans: dict[int, Plan] = {}
        """Those that are still to be flipped."""
        self._written = Counter[int]()

    async def run(self) -> None:
        for observed in await publications.load(self._db, self._lease, list(self._attempts)):
            await self._plan(observed)
        rows = [row for plan in self._plans.values() for row in plan.new]
        try:
            await self._flip_finished()
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                if start:  # a document that was deleted or taken over costs nothing more
                    held = await leases.still_held(self._db, self._lease)
                    self._plans = {key: plan for key, plan in self._plans.items() if key in held}
                await self._write([row for row in rows[start : start + _ROWS_AT_ONCE] if row.document in self._plans])
                await self._flip_finished()
        except Exception as error:  # noqa: BLE001 - the old versions stay, and the work is tried again
            for plan in list(self._plans.values()):
                await self._fail(plan.observed, error)

    async def _plan(self, observed: Observed) -> None:
        publisher = self._publisher
        plan = partial(
            make_plan, observed, publisher.runtime.generation, publisher.count_tokens, publisher.tokens_per_chunk
        )
        try:
            self._plans[observed.key] = await publisher.chunkers.compute(self._lane, plan)
        except Exception as error:  # noqa: BLE001 - one bad document never stops the others
            await self._fail(observed, error)

    async def _write(self, rows: list[NewRow]) -> None:
        if not rows:
            return
        outcomes = await self._publisher.vectors.get(self._lane, {row.vector: row.words for row in rows})
        entities = []
        for row in rows:
            if plan := self._plans.get(row.document):
                vector = outcomes[row.vector]
                if isinstance(vector, Exception):
                    await self._fail(plan.observed, vector)
                else:
                    entities.append((row, self._entity(plan.observed, row, vector)))
        if not (entities := [(row, entity) for row, entity in entities if row.document in self._plans]):
            return
        with tracer.start_as_current_span("write", attributes={"rows": len(entities)}):
            await publications.stage(
                self._db, self._lease, self._publisher.runtime.generation, [row for row, _ in entities]
            )
            await self._publisher.writer.write(self._lane, [entity for _, entity in entities])
        self._written.update(row.document for row, _ in entities)

    async def _flip_finished(self) -> None:
        if not (finished := [plan for key, plan in self._plans.items() if self._written[key] == len(plan.new)]):
            return
        with tracer.start_as_current_span("flip", attributes={"documents": len(finished)}):
            flipped = await publications.flip(self._db, self._lease, finished)
        for plan in finished:
            key = plan.observed.key
            del self._plans[key]
            self._count("published" if key in flipped else "superseded")
            if plan.refusal:
                log_not_indexed(self._lease.queue.source, plan.observed.doc_id, plan.refusal)
            if plan.new and key not in flipped:
                # The collector may have deleted these from Milvus before they were written.
                await self._publisher.index.delete([row.id for row in plan.new])

    async def _fail(self, observed: Observed, error: Exception) -> None:
        self._plans.pop(observed.key, None)
        self._count("failed")
        await retry_later(self._db, self._lease, observed.key, observed.doc_id, self._attempts[observed.key], error)

    def _entity(self, observed: Observed, row: NewRow, vector: bytes) -> IndexRow:
        source = self._lease.queue.source
        return IndexRow(
            row.id, source, observed.doc_id, observed.readers, observed.metadata, row.words, row.terms, vector
        )

    def _count(self, outcome: str) -> None:
        metrics.publications.add(1, {"source": self._lease.queue.source, "outcome": outcome})
