"""Makes Milvus hold exactly the rows that the registry names, with no call to the embedder."""

import math
import time

import structlog

from freshdex.domain import Generation, Lane
from freshdex.index.milvus import Index
from freshdex.index.writer import IndexWriter
from freshdex.registry import audit, erasure, newest
from freshdex.runtime.context import Runtime
from freshdex.runtime.write_behind import WriteBehind
from freshdex.telemetry import metrics
from freshdex.telemetry.traces import span

log = structlog.get_logger()

_AUDIT_EVERY = 3600.0
_COUNT_EVERY = 15.0
_OVERDUE = 2.0


class Auditor:
    """Audits at start, each hour, and as soon as the collection is missing or has the wrong size."""

    def __init__(self, runtime: Runtime, generation: Generation, index: Index) -> None:
        self._generation = generation
        self._runtime = runtime
        self.index = index
        self._writer = IndexWriter(runtime.supervisor, index)
        self._behind = WriteBehind(runtime.supervisor, runtime.db, generation, self._writer)
        self._audited_at = self._counted_at = -math.inf
        self._must_create = False
        self._miscount = 0
        """What an audit could not mend. A server counts a row twice if it holds it twice."""

    async def waiting_for(self) -> str | None:
        return "Milvus is being audited" if self._audited_at == -math.inf else None

    async def check(self) -> None:
        seen = self._runtime.generations.latest(self._generation)
        if self._must_create or not await self.index.exists():
            if seen not in await self._runtime.generations.refresh():
                return  # it was dropped on purpose
            self._audited_at = -math.inf
            self._must_create = True  # a failure may leave it without its indexes
            await self.index.create()
            self._must_create = False
            if seen.state == "serving":
                await self.index.take_alias(seen.alias)
        db = self._runtime.db
        since = await audit.refill_to_finish(db, seen) if seen.is_refilling else None
        if since or time.monotonic() - self._audited_at > (_COUNT_EVERY if seen.is_refilling else _AUDIT_EVERY):
            await self.audit()
            if since:
                await audit.finish_refill(db, seen, since)
        elif (surplus := await self._surplus()) and surplus != self._miscount:
            repairs = await self.audit()
            self._miscount = 0 if repairs or surplus < 0 else surplus

    async def write_overdue(self) -> None:
        """Rows that went live without waiting for Milvus, and whose worker failed to write them."""
        if rows := await newest.overdue(self._runtime.db, self._generation, _OVERDUE):
            await self._behind.write(rows)

    async def audit(self) -> int:
        """Returns how many rows it repaired."""
        removed = restored = 0
        with span("audit"):
            async with self._runtime.db.session() as session:
                comparison = await audit.begin(session, self._generation)
                async for ids in self.index.all_ids():
                    await comparison.add(ids)
                async for ids in comparison.unknown_ids():
                    await self.index.delete(ids)
                    await erasure.note_residue(self._runtime.db, self._generation)
                    removed += len(ids)
                async for rows in comparison.missing_rows():
                    await self._writer.write(Lane.BULK, rows)
                    restored += len(rows)
        self._audited_at = self._counted_at = time.monotonic()
        for action, rows_changed in (("removed", removed), ("restored", restored)):
            metrics.index_repairs.add(rows_changed, {"action": action})
        if removed or restored:
            log.info("index repaired", removed=removed, restored=restored)
        return removed + restored

    async def _surplus(self) -> int:
        """How many more rows Milvus counts than it should, or 0 if that cannot be told now."""
        if time.monotonic() - self._counted_at < _COUNT_EVERY:
            return 0
        db, generation = self._runtime.db, self._generation
        if (expected := await audit.expected_rows(db, generation)) is None:
            return 0
        self._counted_at = time.monotonic()
        surplus = await self.index.count() - expected
        return surplus if surplus and await audit.expected_rows(db, generation) == expected else 0
