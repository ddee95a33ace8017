"""Has a source's documents read again, whatever their versions say."""

from collections.abc import Sequence
from datetime import datetime

from freshdex.registry.database import Database
from freshdex.registry.sweeps import Report


async def unread(db: Database, source: str, since: datetime, after: str, limit: int) -> list[str]:
    rows = await db.fetch(
        """
        SELECT doc_id FROM documents WHERE source = $1 AND doc_id > $2 AND presence <> 'absent'
            AND (checked_at IS NULL OR checked_at < $3) ORDER BY doc_id LIMIT $4
        """,
        source,
        after,
        since,
        limit,
    )
    return [doc_id for (doc_id,) in rows]


async def progress(db: Database, source: str, ids: Sequence[str], since: datetime) -> tuple[int, int, int, int]:
    """How many of these still wait, are being retried, are unreadable, and changed under the same version."""
    counts: tuple[int, int, int, int] = await db.value(
        """
        SELECT (
            count(*) FILTER (WHERE coalesce(checked_at < $3, true) AND wanted > done AND attempts = 0),
            count(*) FILTER (WHERE coalesce(checked_at < $3, true) AND wanted > done AND attempts > 0),
            count(*) FILTER (WHERE wanted = done AND reason IS NOT NULL AND presence <> 'refused'),
            count(*) FILTER (WHERE EXISTS (
                SELECT FROM history WHERE document = d.key AND revision = d.revision AND at >= $3
                    AND trigger = 'deep_sweep' AND kind = 'altered'
            ))
        )
        FROM documents d WHERE source = $1 AND doc_id = ANY($2)
        """,
        source,
        ids,
        since,
    )
    return counts


async def finish(db: Database, report: Report, verified_through: datetime | None) -> None:
    """From `verified_through` on, a gap-free feed may verify the source."""
    await db.fetch(
        """
        UPDATE sources SET read_at = $2, swept_through = greatest(swept_through, $3),
            last_sweep = CASE WHEN swept_at = $2 THEN $4 ELSE last_sweep END
        WHERE name = $1
        """,
        report.source,
        report.started_at,
        verified_through,
        report,
    )
