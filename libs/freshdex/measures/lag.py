"""How long a source's latest changes took to become searchable. One that still waits is never left out to flatter."""

import math
from collections.abc import Sequence
from typing import Any

from freshdex.domain import count_of, describe_duration
from freshdex.registry.status import RecentChange

WINDOW = 86400.0
LATEST_CHANGES = 1000

_HEADLINE = 0.98
_HOUR = 3600.0


def summarise(changes: Sequence[RecentChange], overdue: int) -> dict[str, Any]:
    lags = sorted(change.seconds for change in changes if change.is_searchable)
    return {
        "changes": len(lags),
        "overdue": overdue,
        "p50": _quantile(lags, 0.5),
        "p99": _quantile(lags, 0.99),
        "within_budget": _within_budget(changes),
        "within_budget_last_hour": _within_budget([change for change in changes if change.age < _HOUR]),
        "summary": _sentence(changes, _quantile(lags, _HEADLINE)),
    }


def _quantile(lags: Sequence[float], share: float) -> float | None:
    return lags[math.ceil(share * len(lags)) - 1] if lags else None


def _within_budget(changes: Sequence[RecentChange]) -> float | None:
    decided = [not change.is_late for change in changes if change.is_searchable or change.is_late]
    return sum(decided) / len(decided) if decided else None


def _sentence(changes: Sequence[RecentChange], limit: float | None) -> str:
    if limit is None:
        return f"{count_of(len(changes), 'change')} not searchable yet" if changes else "No changes in the last day"
    decided = [change.seconds <= limit for change in changes if change.is_searchable or change.seconds > limit]
    within = f"searchable within {describe_duration(limit)}"
    if len(decided) == 1:
        return f"The last change was {within}"
    share = "All" if all(decided) else f"{100 * sum(decided) // len(decided)}%"
    return f"{share} of the last {len(decided):,} changes were {within}"
