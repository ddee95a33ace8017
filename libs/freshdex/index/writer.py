"""Orders the writes of one process to Milvus."""

import time
from collections.abc import Sequence
from functools import partial

from freshdex.actors import Pool, Supervisor
from freshdex.domain import IndexRow, Lane
from freshdex.index.milvus import Index
from freshdex.telemetry.traces import span

_ROWS_WORTH_A_FLUSH = 24
_IDLE = 0.25


class IndexWriter:
    """Milvus Lite serves one call at a time, so writes go in slices that a search or an edit can pass."""

    def __init__(self, supervisor: Supervisor, index: Index) -> None:
        self.index = index
        self._slice = 32 if index.is_lite else 256
        self._pool = Pool(supervisor, "index-writer", 1 if index.is_lite else 4)
        self._unflushed = 0
        self._written_at = 0.0
        if index.is_lite:
            supervisor.every(_IDLE, "index-flusher", self._flush_when_idle)

    async def write(self, lane: Lane, rows: Sequence[IndexRow]) -> None:
        for start in range(0, len(rows), self._slice):
            with span("milvus write"):
                await self._pool.ask(lane, partial(self.index.write, rows[start : start + self._slice]))
            self._written_at = time.monotonic()
        self._unflushed += len(rows)

    async def _flush_when_idle(self) -> None:
        """Each search of Milvus Lite reads every unflushed row again."""
        if self._unflushed >= _ROWS_WORTH_A_FLUSH and time.monotonic() - self._written_at > _IDLE:
            self._unflushed = 0
            await self._pool.ask(Lane.BULK, self.index.flush)
