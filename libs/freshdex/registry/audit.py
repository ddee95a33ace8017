"""Compares the rows that Milvus holds with those that it should."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from datetime import UTC, datetime

from freshdex.domain import Generation, IndexRow
from freshdex.registry.database import Connection, Database, pages
from freshdex.registry.newest import index_rows


class Audit:
    """List all of Milvus first. A row is staged before it is written, so one that is unknown after is garbage."""

    def __init__(self, connection: Connection, generation: Generation, started_at: datetime) -> None:
        self._connection = connection
        self._generation = generation
        self._started_at = started_at

    async def add(self, ids: Sequence[int]) -> None:
        await self._connection.execute("INSERT INTO held SELECT unnest($1::bigint[])", ids)

    async def unknown_ids(self) -> AsyncIterator[list[int]]:
        await self._connection.execute("ANALYZE held")
        async for ids in pages(
            self._connection, "SELECT id FROM held WHERE NOT EXISTS (SELECT FROM chunks WHERE id = held.id)"
        ):
            yield ids

    async def missing_rows(self) -> AsyncIterator[list[IndexRow]]:
        async for ids in pages(
            self._connection,
            """
            SELECT id FROM chunks c WHERE generation = $1 AND state = 'live' AND state_since < $2
            AND NOT EXISTS (SELECT FROM held WHERE id = c.id)
            """,
            self._generation.id,
            self._started_at,
        ):
            yield await index_rows(self._connection, ids)

    async def rows_not_held(self) -> AsyncGenerator[list[IndexRow]]:
        """For filling a collection that nobody else writes to. Each call gives those that went live since the last."""
        await self._connection.execute("ANALYZE held")
        self._started_at = datetime.max.replace(tzinfo=UTC)
        async for rows in self.missing_rows():
            yield rows
            await self.add([row.id for row in rows])


async def begin(session: Connection, generation: Generation) -> Audit:
    await session.execute("DROP TABLE IF EXISTS pg_temp.held; CREATE TEMPORARY TABLE held (id bigint NOT NULL)")
    return Audit(session, generation, await session.fetchval("SELECT now()"))


async def note_missing(db: Database, generation: Generation) -> None:
    """Before the collection is made anew, so that no search takes an empty one for the whole."""
    await db.fetch(
        """
        UPDATE generations SET refilling_since = now()
        WHERE id = $1 AND EXISTS (SELECT FROM chunks WHERE generation = $1 AND state <> 'retired')
        """,
        generation.id,
    )


async def refill_to_finish(db: Database, generation: Generation) -> datetime | None:
    """When it began, if an audit from now on ends it. Rows that were staged before may be in the lost collection."""
    since: datetime | None = await db.value(
        """
        SELECT refilling_since FROM generations g WHERE id = $1 AND NOT EXISTS (
            SELECT FROM chunks WHERE state = 'staged' AND state_since < g.refilling_since AND generation = $1
        )
        """,
        generation.id,
    )
    return since


async def finish_refill(db: Database, generation: Generation, since: datetime) -> None:
    await db.fetch(
        "UPDATE generations SET refilling_since = NULL WHERE id = $1 AND refilling_since = $2", generation.id, since
    )


async def expected_rows(db: Database, generation: Generation) -> int | None:
    """How many rows Milvus should hold, or None while some are on their way in or out."""
    count: int | None = await db.value(
        """
        SELECT (
            SELECT coalesce(sum(chunks), 0) FROM publications WHERE generation = $1
            -- Text that stays withheld until it is replaced has rows, but no count.
            HAVING bool_or(chunks = 0 AND done > 0 AND wanted > done) IS NOT TRUE
        )
        WHERE NOT EXISTS (SELECT FROM chunks WHERE state <> 'live' AND generation = $1)
            AND NOT EXISTS (SELECT FROM newest_chunks WHERE written_at = 'infinity' AND generation = $1)
        """,
        generation.id,
    )
    return count
