"""Compares a source's listing with the registry, in memory that does not grow with either."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from freshdex.domain import DRIFT_KINDS
from freshdex.registry.database import Connection, Database, pages
from freshdex.registry.history import IS_ANNOUNCED

_WHOLE = "SELECT * FROM documents WHERE source = $1 AND $4::text[] IS NULL"
_IN_SCOPES = """
SELECT d.* FROM unnest($4::text[]) scope, LATERAL (
    SELECT * FROM documents WHERE source = $1 AND doc_id >= scope AND doc_id < scope || chr(1114111) OFFSET 0
) d
"""
# `drift` is empty for a difference that is already in hand. `needs_hint` is false only where a fetch is
# sure to begin after this statement, and so after the sweep did.
_DIFFERENCES = """
CREATE TEMPORARY TABLE differences AS
SELECT
    coalesce(l.doc_id, d.doc_id) AS doc_id,
    l.doc_id IS NULL AS is_unlisted,
    d.announced_at,
    CASE
        WHEN d.wanted > d.done OR d.checked_at >= $2 OR d.withheld_at IS NOT NULL OR d.unconfirmed > 0
            OR (d.reason IS NOT NULL AND (d.presence <> 'refused' OR d.version IS NULL)) THEN NULL
        WHEN l.doc_id IS NULL THEN 'orphaned'
        WHEN d.key IS NULL OR d.presence = 'absent' THEN 'missing'
        ELSE 'stale'
    END AS drift,
    l.doc_id IS NULL OR NOT coalesce(d.wanted > d.done AND d.lease IS NULL AND d.attempts = 0, false) AS needs_hint
FROM listing l
FULL JOIN ({known}) d ON d.doc_id = l.doc_id
WHERE CASE
    WHEN l.doc_id IS NULL THEN $3 AND (d.presence <> 'absent' OR d.wanted > d.done)
    ELSE d.version IS DISTINCT FROM l.version OR d.wanted > d.done OR d.withheld_at IS NOT NULL
        OR (d.reason IS NOT NULL AND d.presence <> 'refused')
END
"""


@dataclass(slots=True)
class Report:
    """What a sweep found. It answers a request, is published as drift, and is kept in the history."""

    source: str
    started_at: datetime
    first: bool
    """No listing was complete before, so what it finds is a backfill."""
    scopes: list[str] | None = None
    """The prefixes that were listed, unless the whole source was."""
    deep: bool = False
    complete: bool = False
    listed: int = 0
    missing: int = 0
    stale: int = 0
    orphaned: int = 0
    altered: int = 0
    withheld: int = 0
    unsupported: int = 0
    unsupported_types: dict[str, int] = field(default_factory=dict)
    """The commonest suffixes."""
    seconds: float = 0.0
    problem: str | None = None

    @property
    def drift(self) -> dict[str, int]:
        return {kind: getattr(self, kind) for kind in DRIFT_KINDS}


class Sweep:
    def __init__(self, connection: Connection, report: Report, *, follows_gap: bool) -> None:
        self.report = report
        self.differs = False
        self.follows_gap = follows_gap
        """Events are known to have been missed, as while the services were stopped."""
        self._connection = connection

    async def add(self, page: Sequence[tuple[str, str]]) -> None:
        await self._connection.copy_records_to_table("listing", records=page, schema_name="pg_temp")
        self.report.listed += len(page)

    async def withhold_all(self, hold: float) -> bool:
        """Hides and keeps what a source that lists nothing held. False if that is nothing, or `hold` is over."""
        self.report.withheld = await self._connection.fetchval(
            """
            WITH held AS (
                SELECT key, withheld_at FROM documents
                WHERE source = $1 AND presence = 'present' AND verified_at < $2 ORDER BY doc_id FOR NO KEY UPDATE
            ),
            hidden AS (
                UPDATE documents d SET withheld_at = now() FROM held WHERE d.key = held.key AND held.withheld_at IS NULL
            )
            SELECT count(*) FROM held WHERE withheld_at IS NULL OR withheld_at > now() - make_interval(secs => $3)
            """,
            self.report.source,
            self.report.started_at,
            hold,
        )
        return bool(self.report.withheld)

    async def compare(self, read_lag: float) -> None:
        """Only a complete listing says anything about the documents that it lacks."""
        report = self.report
        await self._connection.execute("ANALYZE listing")
        statement = _DIFFERENCES.format(known=_WHOLE if report.scopes is None else _IN_SCOPES)
        listed_as_of = report.started_at - timedelta(seconds=read_lag)
        done = await self._connection.execute(statement, report.source, listed_as_of, report.complete, report.scopes)
        self.differs = done != "SELECT 0"
        if self.differs:
            await self._count()

    async def excuse_announced(self) -> None:
        """A difference whose event has come since the comparison was merely in flight."""
        await self._connection.execute(
            """
            UPDATE differences x SET drift = NULL FROM documents d
            WHERE x.drift IS NOT NULL AND d.source = $1 AND d.doc_id = x.doc_id
                AND d.announced_at IS DISTINCT FROM x.announced_at
            """,
            self.report.source,
        )
        await self._count()

    def ids_to_hint(self, *, unlisted: bool) -> AsyncIterator[list[str]]:
        return pages(self._connection, "SELECT doc_id FROM differences WHERE needs_hint AND is_unlisted = $1", unlisted)

    async def finish(self, verified_through: datetime | None) -> None:
        """For a sweep of the whole source. It stores the watermark, so every difference must have its hint."""
        await self._connection.execute(
            """
            WITH hurried AS (
                UPDATE publications SET due_at = now() WHERE key = ANY(ARRAY(
                    SELECT key FROM publications WHERE source = $1 AND wanted > done AND due_at > now()
                    FOR NO KEY UPDATE SKIP LOCKED
                ))
            )
            UPDATE sources SET
                watermark = greatest(watermark, $3),
                watermark_by = CASE WHEN $3 > coalesce(watermark, '-infinity') THEN 'sweep' ELSE watermark_by END,
                swept_through = greatest(swept_through, $3),
                failed_sweeps = CASE WHEN $5::text IS NULL THEN 0 ELSE failed_sweeps + 1 END,
                listed_at = CASE WHEN $5 IS NULL THEN $2 ELSE listed_at END,
                swept_at = $2, last_sweep = $4, problem = $5
            WHERE name = $1
            """,
            self.report.source,
            self.report.started_at,
            verified_through,
            self.report,
            self.report.problem,
        )

    async def _count(self) -> None:
        self.report.missing, self.report.stale, self.report.orphaned = await self._connection.fetchval(
            """
            SELECT (
                count(DISTINCT doc_id) FILTER (WHERE drift = 'missing'),
                count(DISTINCT doc_id) FILTER (WHERE drift = 'stale'),
                count(*) FILTER (WHERE drift = 'orphaned')
            ) FROM differences
            """
        )


@asynccontextmanager
async def exclusively(db: Database, what: str, source: str) -> AsyncIterator[Connection]:
    """Waits for any other replica that is doing the same to this source."""
    async with db.session() as connection:
        await connection.execute("SELECT pg_advisory_lock(hashtextextended($1, 0))", f"{db.schema}.{what}.{source}")
        yield connection


@asynccontextmanager
async def begin(db: Database, source: str, scopes: list[str] | None = None) -> AsyncIterator[Sweep]:
    async with exclusively(db, "sweep", source) as connection:
        await connection.execute('CREATE TEMPORARY TABLE listing (doc_id text COLLATE "C", version text)')
        ((now, is_first, follows_gap),) = await connection.fetch(
            "SELECT now(), listed_at IS NULL, coalesce(listed_at < sweep_wanted_at, true) FROM sources WHERE name = $1",
            source,
        )
        yield Sweep(connection, Report(source, now, is_first, scopes), follows_gap=follows_gap)


async def record(db: Database, report: Report, *, lost_events: bool | None) -> None:
    """Keeps the report. `lost_events` is None for a sweep that cannot tell."""
    await db.fetch(
        f"""
        WITH kept AS (INSERT INTO history (source, kind, details) VALUES ($1, 'sweep', $2))
        UPDATE sources SET
            drift_streak = CASE WHEN $3::boolean THEN drift_streak + 1 ELSE 0 END,
            drifts_since_event = $3::int + CASE WHEN drifts_since_event > 0 AND NOT EXISTS (
                SELECT FROM history WHERE source = $1 AND is_backfill = false AND at > drifted_at AND {IS_ANNOUNCED}
            ) THEN drifts_since_event ELSE 0 END,
            drifted_at = CASE WHEN $3 THEN now() ELSE drifted_at END
        WHERE name = $1 AND $3::boolean IS NOT NULL
        """,
        report.source,
        report,
        lost_events,
    )


async def forget_lost_events(db: Database, source: str) -> None:
    await db.fetch("UPDATE sources SET drift_streak = 0, drifts_since_event = 0 WHERE name = $1", source)
