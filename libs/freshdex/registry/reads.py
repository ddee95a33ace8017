"""What the query service reads. Each answer comes from one statement, and so from one moment."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from freshdex.domain import Generation, Location, Metadata
from freshdex.registry.database import Database


class Served(NamedTuple):
    source: str
    doc_id: str
    state: str
    reason: str | None
    version: str | None
    title: str | None
    url: str | None
    metadata: Metadata | None
    modified_at: datetime | None
    indexed_at: datetime | None
    verified_at: datetime | None
    verified_by: str | None
    age: float | None
    is_served: bool
    is_blocked: bool
    published_readers: list[str] | None
    observed_readers: list[str] | None
    observed_version: str | None
    since_fetch: float | None
    """Seconds since the source last returned it, with its readers."""
    claimed_at: datetime | None
    """When a worker last set out to fetch it."""
    is_paused: bool
    is_in_order: bool
    """Nothing says that the source holds something else."""


class ShownChunk(NamedTuple):
    id: int
    position: int
    headings: list[str]
    location: Location
    text: str


SERVED = """(
    s.source, s.doc_id, s.state, s.reason, s.version, s.title, s.url, s.metadata, s.modified_at, s.indexed_at,
    s.verified_at, s.verified_by, date_part('epoch', clock_timestamp() - s.verified_at),
    s.is_served, s.is_blocked, s.published_readers, s.observed_readers, s.observed_version,
    date_part('epoch', clock_timestamp() - s.fetched_at), s.claimed_at, s.is_paused, s.is_in_order
)"""
CHUNK = "(id, position, headings, location, text)"


async def documents(
    db: Database, generation: Generation, names: Collection[tuple[str, str]]
) -> dict[tuple[str, str], Served]:
    """By source and id."""
    rows = await db.fetch(
        f"""
        SELECT found.* FROM unnest($2::text[], $3::text[]) AS name (source, id), LATERAL (
            SELECT {SERVED} FROM served s WHERE generation = $1 AND s.source = name.source AND doc_id = name.id LIMIT 1
        ) found
        """,
        generation.id,
        [source for source, _ in names],
        [doc_id for _, doc_id in names],
    )
    return {(found[0], found[1]): Served(*found) for (found,) in rows}


async def document(
    db: Database, generation: Generation, source: str, doc_id: str
) -> tuple[Served, list[ShownChunk]] | None:
    rows = await db.fetch(
        f"""
        SELECT {SERVED}, ARRAY(
            SELECT {CHUNK} FROM chunks
            WHERE s.is_served AND document = s.key AND generation = $1 AND state = 'live' ORDER BY position
        )
        FROM served s WHERE generation = $1 AND source = $2 AND doc_id = $3
        """,
        generation.id,
        source,
        doc_id,
    )
    return (Served(*rows[0][0]), [ShownChunk(*chunk) for chunk in rows[0][1]]) if rows else None


async def status(db: Database, generation: Generation, sources: Sequence[str]) -> dict[str, dict[str, Any]]:
    rows = await db.fetch(
        """
        SELECT
            name, counts.*, trouble IS NULL AS healthy, trouble AS problem, paused, last_sweep,
            coalesce((last_sweep -> 'unsupported')::bigint, 0) AS unsupported,
            ARRAY(SELECT json_build_object('id', id, 'prefix', is_prefix) FROM blocks WHERE source = name ORDER BY id)
                AS blocks,
            (SELECT throttled_until FROM paces WHERE source = name AND throttled_until > now()) AS throttled_until
        FROM sources s,
        coalesce(
            problem, (SELECT problem FROM feeds WHERE source = s.name), fetch_problem, watch_problem, groups_problem
        ) trouble,
        LATERAL (
            SELECT
                count(*) FILTER (WHERE is_served) AS documents,
                array_agg(DISTINCT rule) FILTER (WHERE rule IS NOT NULL) AS rules_in_use,
                count(*) FILTER (WHERE state = 'pending') AS pending,
                count(*) FILTER (WHERE state = 'pending' AND reason IS NOT NULL) AS retrying,
                count(*) FILTER (WHERE state = 'failed') AS failed,
                count(*) FILTER (WHERE state = 'withheld') AS withheld,
                count(*) FILTER (WHERE is_served AND (is_behind OR reworded_at > now() - interval '1 day')) AS reworded,
                coalesce(
                    (array_agg(json_build_object('id', doc_id, 'state', state, 'reason', reason) ORDER BY doc_id)
                        FILTER (WHERE reason IS NOT NULL))[:20],
                    '{}'
                ) AS failures
            FROM served WHERE source = name AND generation = $1
        ) counts
        WHERE name = ANY($2) ORDER BY name
        """,
        generation.id,
        sources,
    )
    return {row["name"]: {key: value for key, value in row.items() if key != "name"} for row in rows}


async def failures(db: Database, generation: Generation, source: str, after: str, limit: int) -> list[dict[str, Any]]:
    rows = await db.fetch(
        """
        SELECT doc_id AS id, state, reason FROM served
        WHERE generation = $1 AND source = $2 AND doc_id > $3 AND reason IS NOT NULL ORDER BY doc_id LIMIT $4
        """,
        generation.id,
        source,
        after,
        limit,
    )
    return list(map(dict, rows))


async def not_yet_current(db: Database, generation: Generation, keys: Sequence[int], since: datetime) -> list[int]:
    """Those of these documents whose results may still be from before `since`."""
    rows = await db.fetch(
        """
        SELECT d.key FROM documents d LEFT JOIN publications p ON p.key = d.key AND p.generation = $2
        WHERE d.key = ANY($1) AND (
            coalesce(d.checked_at < $3, true) OR (p.wanted > p.done AND coalesce(p.verified_at < $3, true))
        )
        """,
        keys,
        generation.id,
        since,
    )
    return [key for (key,) in rows]


async def sample_terms(db: Database, generation: Generation, size: int) -> list[bytes]:
    """Ids are random, so the first ones are a fair sample."""
    rows = await db.fetch(
        "SELECT terms FROM chunks WHERE generation = $1 AND state = 'live' ORDER BY id LIMIT $2", generation.id, size
    )
    return [terms for (terms,) in rows]
