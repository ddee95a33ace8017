"""Generations, from the start of a build to their retirement."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import asyncpg

from freshdex.domain import DEFAULT_PIPELINE, Generation, count_of
from freshdex.errors import ConflictError
from freshdex.registry import history
from freshdex.registry.database import Connection, Database

SERVING = "(SELECT id FROM generations WHERE state = 'serving')"
FLIPS = "hashtext(current_schema() || '.flips')"
"""With a generation's id, the advisory lock that its flips share."""
PROBLEM = "CASE WHEN problem_at > now() - interval '3 s' THEN problem END"

_CATCH_UP_SECONDS = 5.0


class Recipe(NamedTuple):
    """What decides a generation's rows."""

    parser: int
    max_tokens: int
    model: str
    dimensions: int | None


async def active(db: Database) -> list[Generation]:
    """Oldest first. None before the first start."""
    rows = await db.fetch(
        """
        SELECT g.id, name, pipeline, state, parser, model, dimensions, max_tokens, copy,
            refilling_since IS NOT NULL, i.id
        FROM generations g, installation i WHERE state <> 'retired' AND only_row ORDER BY g.id
        """
    )
    return [Generation(*row, prefix=db.schema) for row in rows]  # type: ignore[misc]


async def create_first(db: Database, recipe: Recipe) -> None:
    await db.fetch(
        """
        INSERT INTO generations (name, pipeline, state, parser, max_tokens, model, dimensions)
        VALUES ($1, $1, 'serving', $2, $3, $4, $5) ON CONFLICT DO NOTHING
        """,
        DEFAULT_PIPELINE,
        *recipe,
    )


async def start(db: Database, pipeline: str, recipe: Recipe, by: str) -> str:
    """Returns its name, which is the pipeline's unless that is taken."""
    taken = {one.name for one in await active(db)}
    name = next(name for name in (pipeline, *(f"{pipeline}-{n + 2}" for n in range(len(taken)))) if name not in taken)
    try:
        async with db.transaction() as connection:
            await connection.execute(
                """
                INSERT INTO generations (name, pipeline, state, enrolled_through, parser, max_tokens, model, dimensions)
                VALUES ($1, $2, 'building', 0, $3, $4, $5, $6)
                """,
                name,
                pipeline,
                *recipe,
            )
            await history.note_action(connection, "", "reindex", by, generation=name)
    except asyncpg.UniqueViolationError as error:
        raise ConflictError("another build has just been started") from error
    return name


async def note_problem(db: Database, generation: Generation, problem: str) -> None:
    await db.fetch("UPDATE generations SET problem = $2, problem_at = now() WHERE id = $1", generation.id, problem)


async def problem_of(db: Database, generation: Generation) -> str | None:
    problem: str | None = await db.value(f"SELECT {PROBLEM} FROM generations WHERE id = $1", generation.id)
    return problem


async def note_gate(db: Database, generation: Generation, verdict: object) -> None:
    await db.fetch("UPDATE generations SET gate = $2 WHERE id = $1", generation.id, verdict)


async def last_to_serve(db: Database) -> int | None:
    found: int | None = await db.value(
        "SELECT id FROM generations WHERE state = 'retained' ORDER BY served_until DESC LIMIT 1"
    )
    return found


@asynccontextmanager
async def holding_flips(session: Connection, generation: Generation) -> AsyncIterator[None]:
    """A transaction during which the generation shows nothing new. Deletes go on."""
    async with session.transaction():
        await session.execute("SET LOCAL idle_in_transaction_session_timeout = '30s'")
        await session.execute(f"SELECT pg_advisory_xact_lock({FLIPS}, $1)", generation.id)
        yield


async def swap(
    db: Database, old: Generation, new: Generation, sources: Sequence[str], retention: float, action: str, by: str
) -> None:
    """`old` stands still until `new` shows all that it does, so no reader ever gets an earlier version again."""
    async with db.session() as connection, holding_flips(connection, old):
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while behind := await _count_behind(connection, old, new, sources):
            if time.monotonic() > deadline:
                raise ConflictError(f"{new.name} has not caught up with {count_of(behind, 'document')}: try again")
            await asyncio.sleep(0.01)
        await connection.execute(f"SELECT pg_advisory_xact_lock({FLIPS}, $1)", new.id)
        retained = await connection.execute(
            """
            UPDATE generations
            SET state = 'retained', served_until = now(), retained_until = now() + make_interval(secs => $2)
            WHERE id = $1 AND state = 'serving'
            """,
            old.id,
            retention,
        )
        if retained != "UPDATE 1" or not await connection.fetchval(
            """
            UPDATE generations SET state = 'serving', retained_until = NULL
            WHERE id = $1 AND state <> 'retired' AND enrolled_through IS NULL RETURNING true
            """,
            new.id,
        ):
            raise ConflictError("the generations have changed meanwhile: see `freshdex reindex status`")
        await _announce_lead(connection, old, new)
        await history.note_action(connection, "", action, by, generation=new.name, replaced=old.name)


async def _count_behind(connection: Connection, old: Generation, new: Generation, sources: Sequence[str]) -> int:
    count: int = await connection.fetchval(
        """
        SELECT count(*) FROM publications new JOIN publications old ON old.key = new.key AND old.generation = $1
        WHERE new.generation = $2 AND new.wanted > new.done AND new.done < old.done AND new.source = ANY($3)
        """,
        old.id,
        new.id,
        sources,
    )
    return count


async def _announce_lead(connection: Connection, old: Generation, new: Generation) -> None:
    """What only the new generation has published becomes searchable with the swap."""
    await connection.execute(
        """
        WITH ahead AS (
            SELECT key, new.done, old.chunks > 0 AS was_served, old.readers
            FROM publications old JOIN publications new USING (key)
            WHERE old.generation = $1 AND old.wanted > old.done AND new.generation = $2 AND new.done > old.done
        ),
        timed AS (
            UPDATE history SET staged_at = clock_timestamp(), searchable_at = clock_timestamp() FROM ahead
            WHERE document = key AND revision <= done AND hinted_at IS NOT NULL AND searchable_at IS NULL
        )
        INSERT INTO changes (source, doc_id, was_served, readers)
        SELECT source, doc_id, was_served, ahead.readers FROM ahead JOIN documents USING (key)
        WHERE NOT EXISTS (SELECT FROM block_on(source, doc_id))
        """,
        old.id,
        new.id,
    )


async def retire(db: Database, generation: Generation, by: str) -> None:
    async with db.transaction() as connection:
        if not await connection.fetchval(
            "UPDATE generations SET state = 'retired' WHERE id = $1 AND state IN ('building', 'retained') RETURNING 1",
            generation.id,
        ):
            raise ConflictError(f"{generation.name} is serving, or has been retired already")
        await history.note_action(connection, "", "retire", by, generation=generation.name)


async def past_retention(db: Database) -> list[int]:
    rows = await db.fetch("SELECT id FROM generations WHERE state = 'retained' AND retained_until < now()")
    return [found for (found,) in rows]


async def await_writers(db: Database) -> None:
    """Once it returns, every statement that makes publications knows the present generations."""
    writers = """
        SELECT ARRAY(
            SELECT virtualtransaction FROM pg_locks WHERE relation = 'publications'::regclass
                AND mode = 'RowExclusiveLock'
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        )
    """
    earlier = set(await db.value(writers))
    while earlier := earlier & set(await db.value(writers)):
        await asyncio.sleep(0.01)
