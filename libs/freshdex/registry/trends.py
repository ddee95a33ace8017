"""A source's history, summed over steps of time."""

from datetime import datetime, timedelta
from typing import Any

from freshdex.domain import DRIFT_KINDS
from freshdex.registry.database import Database
from freshdex.registry.history import SECONDS, STAGES

_MEANS = ", ".join(f"'{name}', avg({seconds}) FILTER (WHERE is_timed)" for name, seconds in STAGES.items())
# What is withheld would count again at every retry.
_DRIFT = ", ".join(
    f"sum((details -> '{kind}')::bigint * ((details -> 'withheld')::bigint = 0)::int)::bigint AS {kind}"
    for kind in DRIFT_KINDS
)


async def lag(db: Database, source: str, since: datetime, step: timedelta) -> list[dict[str, Any]]:
    rows = await db.fetch(
        f"""
        SELECT
            date_bin($3, at, $2) AS at, count(*) AS changes, count(*) FILTER (WHERE {SECONDS} > budget) AS late,
            percentile_disc(0.5) WITHIN GROUP (ORDER BY {SECONDS}) AS p50,
            percentile_disc(0.99) WITHIN GROUP (ORDER BY {SECONDS}) AS p99
        FROM history WHERE source = $1 AND is_backfill = false AND at >= $2 GROUP BY 1 ORDER BY 1
        """,
        source,
        since,
        step,
    )
    return list(map(dict, rows))


async def drift(db: Database, source: str, since: datetime, step: timedelta) -> list[dict[str, Any]]:
    rows = await db.fetch(
        f"""
        SELECT
            date_bin($3, at, $2) AS at, count(*) AS sweeps,
            count(*) FILTER (WHERE details ->> 'problem' IS NOT NULL) AS failed, {_DRIFT}
        FROM history
        WHERE document IS NULL AND source = $1 AND kind = 'sweep' AND at >= $2 AND NOT (details -> 'first')::boolean
        GROUP BY 1 ORDER BY 1
        """,
        source,
        since,
        step,
    )
    return list(map(dict, rows))


async def totals(db: Database, source: str, since: datetime) -> dict[str, Any]:
    (row,) = await db.fetch(
        f"""
        SELECT
            count(*) FILTER (WHERE is_backfill) AS backfilled, json_build_object({_MEANS}) AS stages,
            coalesce(sum(embedded), 0) AS embeddings_spent, coalesce(sum(chunks - embedded), 0) AS embeddings_saved,
            sum(words_embedded)::float8 / nullif(sum(words_changed), 0) AS amplification
        FROM history, LATERAL (SELECT NOT is_backfill AND searchable_at IS NOT NULL) live (is_timed)
        WHERE source = $1 AND is_backfill IN (true, false) AND at >= $2
        """,
        source,
        since,
    )
    return dict(row)
