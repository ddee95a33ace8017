"""Takes deleted rows out of Milvus's files."""

import asyncio
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime

from freshdex.domain import Generation, Lane
from freshdex.index.milvus import Index, Server
from freshdex.index.writer import IndexWriter
from freshdex.registry import audit, erasure
from freshdex.registry.database import Connection
from freshdex.runtime.context import Runtime

_FEW_ROWS = 64
_MOST_PASSES = 5


async def reclaim(runtime: Runtime, turn: Connection, generation: Generation, index: Index) -> str:
    """Returns how. After a rebuild, the old collection is still to be dropped.

    `turn` holds the lock that keeps other replicas out. A rebuild works through it, so that it ends if that is lost.
    """
    began_at = await runtime.db.now()
    if index.is_lite:
        await _rebuild(runtime, turn, replace(generation, copy=generation.copy + 1), began_at)
        await runtime.generations.refresh()
        return "rebuilt"
    await index.compact()
    await erasure.note_reclaimed(runtime.db, generation, began_at)
    return "compacted"


async def _rebuild(runtime: Runtime, turn: Connection, copy: Generation, began_at: datetime) -> None:
    """Searches and edits go on. Flips wait only for the last few rows."""
    comparison = await audit.begin(turn, copy)
    server, supervisor = Server(runtime.config.servers), runtime.supervisor.branch()
    await asyncio.to_thread(server.drop, copy.collection)  # one that was cut short may hold what is deleted by now
    index = await Index.connect(server, copy.collection, copy.dimensions, lexical=runtime.config.lexical)
    writer = IndexWriter(supervisor, index)

    async def fill() -> int:
        written = 0
        async with aclosing(comparison.rows_not_held()) as pages:
            async for rows in pages:
                await writer.write(Lane.BULK, rows)
                written += len(rows)
        return written

    try:
        for _ in range(_MOST_PASSES):
            if await fill() <= _FEW_ROWS:
                break
        await index.flush()
        async with erasure.switching_to(turn, copy, began_at):
            await fill()
        async for ids in comparison.unknown_ids():
            await index.delete(ids)
    finally:
        await supervisor.stop()
        await index.close()
