"""The freshness block, and waiting until documents have been checked."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from freshdex.domain import Lane, describe_age
from freshdex.registry import reads
from freshdex.registry.reads import Served
from freshdex.runtime.context import Runtime

_LIVE_IDS = 100
"""More ids than this in one request are a backfill."""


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


async def check_now(runtime: Runtime, ids: Mapping[str, Sequence[str]], *, trigger: str) -> tuple[list[int], datetime]:
    """Hints ids, by source. Returns what `wait_until_current` needs."""
    since = await runtime.db.now()
    keys = []
    for source, wanted in ids.items():
        lane = Lane.URGENT if len(wanted) <= _LIVE_IDS else Lane.BULK
        keys += [queued.key for queued in await runtime.hint(source, wanted, lane, trigger=trigger)]
    return keys, since


async def wait_until_current(runtime: Runtime, keys: list[int], since: datetime, timeout: float) -> int:
    """How many of the documents were still not current when the time ran out."""
    started = time.monotonic()
    while keys := await reads.not_yet_current(runtime.db, runtime.generation, keys, since):
        if (waited := time.monotonic() - started) >= timeout:
            break
        await asyncio.sleep(min(0.2, max(0.002, waited / 10)))
    return len(keys)
