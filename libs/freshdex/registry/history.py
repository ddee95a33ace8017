"""What happened to documents and sources, for operators and auditors. It is written with each change itself."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from freshdex.domain import ANNOUNCING
from freshdex.registry.database import Connection, Database


class Lag(NamedTuple):
    """The seconds that a change spent in each stage."""

    trigger: float | None
    """None where nothing tells when the source changed."""
    detection: float
    processing: float
    visibility: float
    is_backfill: bool
    budget: float

    @property
    def stages(self) -> dict[str, float | None]:
        return dict(zip(STAGES, self[: len(STAGES)], strict=True))

    @property
    def total(self) -> float:
        return sum(filter(None, self.stages.values()))


class Event(NamedTuple):
    id: int
    at: datetime
    kind: str
    source: str
    doc_id: str | None
    version: str | None
    trigger: str | None
    details: dict[str, Any]
    searchable_at: datetime | None
    lag: Lag | None


STAGES = {
    "trigger": "date_part('epoch', hinted_at - changed_at)",
    "detection": "date_part('epoch', at - hinted_at)",
    "processing": "date_part('epoch', staged_at - at)",
    "visibility": "date_part('epoch', searchable_at - staged_at)",
}
LAG = f"({', '.join(STAGES.values())}, is_backfill, budget)"
SECONDS = "date_part('epoch', coalesce(searchable_at, now()) - coalesce(changed_at, hinted_at))"
"""A change's lag, or how long it has waited so far."""
IS_ANNOUNCED = f"trigger = ANY('{{{','.join(ANNOUNCING)}}}')"

_EVENT = f"""
    id, at, kind, source, doc_id, version, trigger, details::json, searchable_at,
    CASE WHEN searchable_at IS NOT NULL THEN {LAG} END
"""


def changed_at(modified_at: str, version: str) -> str:
    """When the source changed, for a row of `documents` named `before`.

    A date from before the old state was last verified is not that of the change. An event then marks it, and without
    one it may be as old as that verification.
    """
    # No listing vouches for what changes under the same version.
    known_at = f"""coalesce(
        CASE WHEN before.version = {version} THEN before.fetched_at END, before.verified_at, before.absent_at
    )"""
    return f"""CASE
        WHEN {known_at} IS NULL THEN NULL
        WHEN {modified_at} >= {known_at} THEN least({modified_at}, before.pending_since)
        WHEN NOT before.{IS_ANNOUNCED} THEN least({known_at}, before.pending_since)
    END"""


async def note_action(db: Database | Connection, source: str, kind: str, by: str, **details: object) -> None:
    await db.fetch(
        "INSERT INTO history (source, kind, details) VALUES ($1, $2, $3)", source, kind, details | {"by": by}
    )


async def of_document(db: Database, source: str, doc_id: str, limit: int) -> list[Event]:
    """The latest, oldest first, with the blocks that concerned it."""
    rows = await db.fetch(
        f"""
        SELECT {_EVENT} FROM (
            (
                SELECT * FROM history WHERE document = (SELECT key FROM documents WHERE source = $1 AND doc_id = $2)
                ORDER BY revision DESC, id DESC LIMIT $3
            )
            UNION ALL
            SELECT * FROM history WHERE document IS NULL AND source = $1 AND kind IN ('block', 'unblock') AND CASE
                WHEN (details -> 'prefix')::boolean THEN starts_with($2, details ->> 'id') ELSE details ->> 'id' = $2
            END
        ) found
        ORDER BY id DESC LIMIT $3
        """,
        source,
        doc_id,
        limit,
    )
    return _events(rows[::-1])


async def page(
    db: Database,
    after: int,
    scan: int,
    sources: Sequence[str],
    kinds: Sequence[str],
    since: datetime | None,
    until: datetime | None,
) -> tuple[list[Event], int | None]:
    """The matching events among the next `scan`, and where to go on, if anywhere. An empty list matches all."""
    rows = await db.fetch(
        f"""
        WITH skipped (id) AS (
            SELECT id FROM history WHERE at < $5::timestamptz - interval '1 min' ORDER BY at DESC LIMIT 1
        ),
        scanned AS (SELECT * FROM history WHERE id > greatest($1, (SELECT id FROM skipped)) ORDER BY id LIMIT $2)
        SELECT (
            SELECT max(id) FROM scanned HAVING count(*) = $2 AND min(at) < coalesce($6::timestamptz, 'infinity')
        ), ARRAY(
            SELECT ({_EVENT}) FROM scanned
            WHERE (cardinality($3::text[]) = 0 OR source = ANY($3)) AND (cardinality($4::text[]) = 0 OR kind = ANY($4))
                AND at >= coalesce($5::timestamptz, at) AND at < coalesce($6::timestamptz, 'infinity')
            ORDER BY id
        )
        """,
        after,
        scan,
        sources,
        kinds,
        since,
        until,
    )
    return _events(rows[0][1]), rows[0][0]


async def forget(db: Database, older_than: float, limit: int) -> int:
    rows = await db.fetch(
        """
        DELETE FROM history WHERE id = ANY(ARRAY(
            SELECT id FROM history WHERE id = ANY(ARRAY(SELECT id FROM history ORDER BY id LIMIT $2))
                AND at < now() - make_interval(secs => $1)
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING 1
        """,
        older_than,
        limit,
    )
    return len(rows)


def _events(rows: Sequence[Any]) -> list[Event]:
    return [Event._make((*event, lag and Lag(*lag))) for *event, lag in rows]
