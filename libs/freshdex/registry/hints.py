"""Records that a document may have changed."""

from collections.abc import Sequence

from freshdex.domain import Lane, Queued
from freshdex.registry.database import Database

_RAISE = """
INSERT INTO documents AS d (source, doc_id, lane, on_spec)
SELECT $1, id, $3, $5 FROM (SELECT DISTINCT unnest($2::text[]) COLLATE "C" AS id) ids ORDER BY id
ON CONFLICT (source, doc_id) DO UPDATE SET
    wanted = d.wanted + 1,
    lane = CASE WHEN d.wanted > d.done THEN least(d.lane, $3) ELSE $3 END,
    -- A slower lane's worker may be in the middle of a long batch, so it loses the document.
    lease = CASE WHEN $3 < d.lane THEN NULL ELSE d.lease END,
    pending_since = CASE WHEN d.wanted > d.done THEN d.pending_since ELSE now() END,
    hinted_at = now(),
    on_spec = $5 AND (d.on_spec OR d.wanted = d.done),
    (streak, due_at) = (
        SELECT streak, least(
            CASE WHEN d.wanted > d.done THEN d.due_at END, greatest(now(), d.checked_at + edit_pause(streak))
        )
        FROM (SELECT CASE WHEN $4 AND d.hinted_at > now() - interval '250 ms' THEN d.streak + 1 ELSE 0 END) s (streak)
    ),
    -- The watermark stops covering a pending document, which keeps what it had been given.
    (verified_at, verified_by) = (
        SELECT
            CASE WHEN is_covered(d, watermark) THEN watermark ELSE d.verified_at END,
            CASE WHEN is_covered(d, watermark) THEN 'sweep' ELSE d.verified_by END
        FROM sources WHERE name = $1
    )
RETURNING key, lane
"""


async def raise_wanted(
    db: Database, source: str, ids: Sequence[str], lane: Lane, *, debounce: bool, on_spec: bool
) -> list[Queued]:
    """A hint only ever raises priority. With `debounce`, hints in quick succession space out the fetches."""
    return [Queued(key, Lane(queued)) for key, queued in await db.fetch(_RAISE, source, ids, lane, debounce, on_spec)]


async def ids_below(db: Database, source: str, prefixes: Sequence[str]) -> list[str]:
    rows = await db.fetch(
        """
        SELECT DISTINCT d.doc_id FROM unnest($2::text[]) prefix
        JOIN documents d ON d.source = $1 AND d.doc_id >= prefix AND d.doc_id < prefix || chr(1114111)
        WHERE d.presence <> 'absent'
        """,
        source,
        prefixes,
    )
    return [doc_id for (doc_id,) in rows]


async def reopen_failures(db: Database, source: str) -> list[str]:
    """The ids of documents with a failure. Their next fetch passes the hash gate, so all steps run again."""
    rows = await db.fetch(
        """
        UPDATE documents SET fingerprint = '' WHERE key = ANY(ARRAY(
            SELECT key FROM documents d WHERE source = $1 AND withheld_at IS NULL AND (
                reason IS NOT NULL OR EXISTS (SELECT FROM publications WHERE key = d.key AND reason IS NOT NULL)
            )
            ORDER BY doc_id FOR NO KEY UPDATE
        ))
        RETURNING doc_id
        """,
        source,
    )
    return [doc_id for (doc_id,) in rows]
