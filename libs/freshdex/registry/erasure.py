"""Takes the last traces of deleted text out of the registry, and keeps track of those in Milvus's files."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from freshdex.domain import Generation
from freshdex.registry import garbage, generations, vectors
from freshdex.registry.database import Connection, Database, pages
from freshdex.registry.observations import take_down

_AT_ONCE = 500
_WITH_TEXT = "contents, chunks, publications, vectors, documents, history"


async def withdraw_source(db: Database, source: str) -> None:
    """Deletes all its documents, whatever the source holds, which must be paused for them to stay away."""
    await db.fetch(
        """
        WITH forgotten AS (UPDATE feeds SET cursor = NULL, chain_since = NULL, lease = NULL WHERE source = $1),
        emptied AS (DELETE FROM memberships WHERE source = $1),
        unnoted AS (DELETE FROM notes WHERE source = $1)
        UPDATE sources SET
            watermark = NULL, swept_through = NULL, swept_at = NULL, listed_at = NULL,
            last_sweep = NULL, groups_verified_at = NULL, problem = NULL
        WHERE name = $1
        """,
        source,
    )
    after = ""
    while True:
        async with db.transaction() as connection:
            rows = await connection.fetch(
                """
                UPDATE documents SET presence = 'absent', done = wanted, lease = NULL, checked_at = now()
                WHERE key = ANY(ARRAY(
                    SELECT key FROM documents WHERE source = $1 AND doc_id > $2 ORDER BY doc_id LIMIT $3
                    FOR NO KEY UPDATE
                ))
                RETURNING key, doc_id
                """,
                source,
                after,
                _AT_ONCE,
            )
            if not rows:
                return
            await take_down(connection, [key for key, _ in rows])
        after = max(doc_id for _, doc_id in rows)


async def forget_deleted(db: Database, source: str | None) -> tuple[int, int]:
    """Drops tombstones whose rows are collected, and their history. Returns how many of each."""
    documents = events = 0
    async with db.session() as connection:
        deleted = "SELECT key FROM documents WHERE presence = 'absent' AND source = coalesce($1, source)"
        async for keys in pages(connection, deleted, source):
            dropped, erased = await db.value(
                """
                WITH dropped AS (
                    DELETE FROM documents WHERE key = ANY(ARRAY(
                        SELECT key FROM documents d WHERE key = ANY($1) AND presence = 'absent' AND wanted = done
                            AND NOT EXISTS (SELECT FROM chunks WHERE document = d.key)
                        ORDER BY doc_id FOR UPDATE
                    ))
                    RETURNING key, revision
                ),
                erased AS (DELETE FROM history WHERE document = ANY(ARRAY(SELECT key FROM dropped)) RETURNING 1)
                SELECT ((SELECT count(*) FROM dropped WHERE revision > 0), (SELECT count(*) FROM erased))
                """,
                keys,
            )
            documents, events = documents + dropped, events + erased
    return documents, events


async def forget_source(db: Database, source: str, *, for_good: bool) -> int:
    """Erases its history, and returns the number of events. `for_good` also frees its name."""
    async with db.session() as connection, connection.transaction():
        done = await connection.execute("DELETE FROM history WHERE source = $1", source)
        for table in ("blocks", "feeds", "paces", "check_allowances") if for_good else ():
            await connection.execute(f"DELETE FROM {table} WHERE source = $1", source)
        await connection.execute("DELETE FROM sources WHERE name = $1 AND $2", source, for_good)
    return int(done.rpartition(" ")[2])


async def is_known(db: Database, source: str) -> bool:
    return bool(await db.value("SELECT true FROM sources WHERE name = $1", source))


async def forget_reasons(db: Database, older_than: float) -> None:
    """The reason for a failure may quote the text, and is all in a deleted document's history that can."""
    await db.fetch(
        """
        UPDATE history SET details = details || '{"reason": "(erased)"}' WHERE id = ANY(ARRAY(
            SELECT h.id FROM history h, LATERAL (
                SELECT FROM documents
                WHERE key = h.document AND presence = 'absent' AND checked_at < now() - make_interval(secs => $1)
                LIMIT 1
            ) deleted
            WHERE kind = 'failed' AND details ->> 'reason' <> '(erased)' FOR UPDATE OF h SKIP LOCKED
        ))
        """,
        older_than,
    )


async def vacuum(db: Database) -> None:
    async with db.session() as connection:
        await connection.execute(f"VACUUM (ANALYZE) {_WITH_TEXT}")


async def note_residue(db: Database, generation: Generation) -> None:
    await db.fetch(
        "UPDATE generations SET residue_since = coalesce(residue_since, now()), residue_until = now() WHERE id = $1",
        generation.id,
    )


async def with_residue(db: Database, older_than: float) -> list[int]:
    rows = await db.fetch(
        "SELECT id FROM generations WHERE state <> 'retired' AND residue_since < now() - make_interval(secs => $1)",
        older_than,
    )
    return [found for (found,) in rows]


async def note_reclaimed(db: Database | Connection, generation: Generation, began_at: datetime) -> None:
    await db.fetch(
        """
        UPDATE generations SET copy = $2, residue_since = CASE WHEN residue_until >= $3 THEN $3::timestamptz END
        WHERE id = $1
        """,
        generation.id,
        generation.copy,
        began_at,
    )


@asynccontextmanager
async def switching_to(session: Connection, copy: Generation, began_at: datetime) -> AsyncIterator[None]:
    """No row goes live within it, and afterwards only rows that were written to this copy."""
    async with generations.holding_flips(session, copy):
        yield
        await note_reclaimed(session, copy, began_at)


async def retired_undropped(db: Database) -> list[int]:
    return [
        found
        for (found,) in await db.fetch("SELECT id FROM generations WHERE state = 'retired' AND dropped_at IS NULL")
    ]


async def drop_generation(db: Database, generation: int) -> None:
    """For one that is retired: its rows, and the vectors that no other uses."""
    async with db.session() as connection:
        async for keys in pages(connection, "SELECT key FROM publications WHERE generation = $1", generation):
            await db.fetch(
                """
                DELETE FROM publications WHERE generation = $1 AND key = ANY(ARRAY(
                    SELECT key FROM publications WHERE generation = $1 AND key = ANY($2) ORDER BY key FOR UPDATE
                ))
                """,
                generation,
                keys,
            )
        async for ids in pages(connection, "SELECT id FROM chunks WHERE generation = $1", generation):
            await vectors.erase_unused(db, await garbage.forget(db, ids))
        spare = """
            SELECT key FROM vectors WHERE idle_since IS NOT NULL
            AND model NOT IN (SELECT model FROM generations WHERE state <> 'retired')
        """
        async for keys in pages(connection, spare):
            await vectors.erase_unused(db, keys)
    await db.fetch("UPDATE generations SET dropped_at = now() WHERE id = $1", generation)


async def erase_unused_vectors(db: Database, idle_before: datetime) -> int:
    erased = 0
    async with db.session() as connection:
        async for keys in pages(connection, "SELECT key FROM vectors WHERE idle_since < $1", idle_before):
            erased += await vectors.erase_unused(db, keys)
    return erased
