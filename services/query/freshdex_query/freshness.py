"""The freshness block, and waiting until documents have been checked."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from freshdex.domain import Trigger, describe_age, lane_for_request
from freshdex.registry import reads
from freshdex.registry.reads import Served
from freshdex.runtime.context import Runtime


def freshness_block(document: Served, budget: float) -> dict[str, Any] | None:
    if document.verified_at is None or document.age is None:
        return None
    age = math.ceil(max(document.age, 0.0) * 1000) / 1000
    state = "stale" if age > budget else "fresh" if document.state in ("indexed", "deleted") else "pending"
    return {
        "state": state,
        "verified_at": document.verified_at,
        "age_seconds": age,
        "verified_by": document.verified_by,
        "modified_at": document.modified_at,
        "indexed_at": document.indexed_at,
        "note": f"last verified {describe_age(age)} ago",
    }


def ids_by_source(documents: Iterable[Served]) -> dict[str, set[str]]:
    ids = defaultdict[str, set[str]](set)
    for document in documents:
        ids[document.source].add(document.doc_id)
    return ids


async def refresh_stale(runtime: Runtime, documents: Iterable[Served]) -> None:
    """The registry ignores a hint for a document whose check is pending or has only just been made."""
    sources = runtime.config.sources
    stale = (
        one for one in documents if one.state == "indexed" and (one.age or 0) > sources[one.source].budget(one.doc_id)
    )
    for source, ids in ids_by_source(stale).items():
        await runtime.hint(source, {doc_id: sources[source].lane(doc_id) for doc_id in ids}, Trigger.STALE_READ)


async def check_now(
    runtime: Runtime, ids: Mapping[str, Collection[str]], trigger: Trigger
) -> tuple[list[int], datetime]:
    """Hints ids, by source. Returns what `wait_until_current` needs."""
    since = await runtime.db.now()
    keys = []
    for source, wanted in ids.items():
        hinted = await runtime.hint(source, dict.fromkeys(wanted, lane_for_request(len(wanted))), trigger)
        keys += [document.key for document in hinted]
    return keys, since


async def wait_until_current(runtime: Runtime, keys: list[int], since: datetime, timeout: float) -> int:
    """How many of the documents were still not current when the time ran out."""
    started = time.monotonic()
    while keys := await reads.not_yet_current(runtime.db, runtime.generation, keys, since):
        if (waited := time.monotonic() - started) >= timeout:
            break
        await asyncio.sleep(min(0.2, max(0.002, waited / 10)))
    return len(keys)
