"""Which sweep each source needs next."""

from collections.abc import Mapping, Sequence

from freshdex.registry.database import Database

LOSES_EVENTS = "(drift_streak > 0 OR drifts_since_event > 1)"

_IS_REQUESTED = "swept_at IS NULL OR (swept_at < sweep_wanted_at AND sweep_wanted_at <= now())"
_FASTER = 4
_SHORTEST = 1.0


def interval(configured: float, *, loses_events: bool) -> float:
    """The seconds between sweeps."""
    return max(configured / _FASTER, min(configured, _SHORTEST)) if loses_events else configured


async def request(db: Database, sources: Sequence[str]) -> None:
    """Asks for a sweep that starts after now."""
    await db.fetch(
        "UPDATE sources SET sweep_wanted_at = greatest(sweep_wanted_at, now()) WHERE name = ANY($1)", sources
    )


async def any_requested(db: Database, sources: Sequence[str]) -> bool:
    return bool(
        await db.fetch(f"SELECT FROM sources WHERE name = ANY($1) AND NOT paused AND ({_IS_REQUESTED})", sources)
    )


async def due(db: Database, intervals: Mapping[str, float]) -> list[str]:
    """The sources to sweep now. One whose sweep failed is tried again soon, and then less and less often."""
    rows = await db.fetch(
        f"""
        SELECT name, {_IS_REQUESTED}, date_part('epoch', now() - swept_at), failed_sweeps, {LOSES_EVENTS},
            (last_sweep -> 'seconds')::float8
        FROM sources WHERE name = ANY($1) AND NOT paused
        """,
        intervals.keys(),
    )
    return [
        name
        for name, is_requested, seconds, failures, loses_events, took in rows
        if is_requested
        or seconds > interval(intervals[name], loses_events=loses_events)
        or (failures and seconds - took > 2 ** min(failures, 6))
    ]


async def is_deep_sweep_due(db: Database, source: str, seconds: float) -> bool:
    """The first index has read every document, so the clock starts with it."""
    return bool(
        await db.value(
            """
            SELECT NOT paused AND problem IS NULL AND listed_at IS NOT NULL
                AND coalesce(read_at, added_at) < now() - make_interval(secs => $2)
            FROM sources WHERE name = $1
            """,
            source,
            seconds,
        )
    )


async def claim_active_folders(
    db: Database, source: str, every: float, active_for: float, *, most: int, largest: int
) -> list[str]:
    """The folders that changed last, each with its `/`. None unless it is time, and then for one replica only."""
    rows = await db.fetch(
        """
        WITH claimed AS (
            UPDATE sources SET scopes_swept_at = now()
            WHERE name = $1 AND NOT paused AND problem IS NULL AND drift_streak = 0
                AND greatest(scopes_swept_at, swept_at) < now() - make_interval(secs => $2)
            RETURNING name
        ),
        latest AS (
            SELECT substring(doc_id FROM '^.*/') AS folder, at FROM history
            WHERE source = $1 AND is_backfill = false AND at > now() - make_interval(secs => $3)
                AND EXISTS (SELECT FROM claimed)
            ORDER BY at DESC LIMIT 1000
        ),
        active AS (SELECT folder FROM latest WHERE folder IS NOT NULL GROUP BY folder ORDER BY max(at) DESC LIMIT $4)
        SELECT folder FROM active WHERE NOT EXISTS (
            SELECT FROM documents WHERE source = $1 AND doc_id >= folder AND doc_id < folder || chr(1114111) OFFSET $5
        )
        """,
        source,
        every,
        active_for,
        most,
        largest,
    )
    folders = [folder for (folder,) in rows]
    return [one for one in folders if not any(one != other and one.startswith(other) for other in folders)]
