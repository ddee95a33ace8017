"""Counts what the worker's results say of freshness and cost."""

from collections import Counter
from collections.abc import Iterable

from freshdex.content.parsed import NO_TEXT
from freshdex.errors import RefusedError, SourceUnavailableError, TooLargeError, UnreadableError, wait_asked_by
from freshdex.registry.history import Lag
from freshdex.registry.publications import Plan
from freshdex.telemetry import metrics

_REASONS = {
    TooLargeError: "too_large",
    RefusedError: "cannot_parse",
    UnreadableError: "unreadable",
    SourceUnavailableError: "source_unavailable",
}


def count_lags(source: str, lags: Iterable[Lag]) -> None:
    for lag in lags:
        labels = {"source": source, "kind": "backfill" if lag.is_backfill else "live"}
        metrics.lag.record(lag.total, labels)
        for stage, seconds in lag.stages.items():
            if seconds is not None:
                metrics.stage_lag.record(max(0.0, seconds), labels | {"stage": stage})
        if not lag.is_backfill:
            metrics.changes.add(1, {"source": source, "budget": "met" if lag.total <= lag.budget else "missed"})


def count_savings(source: str, plan: Plan) -> None:
    metrics.embeddings.add(plan.chunks - plan.embedded, {"source": source, "outcome": "saved"})
    if words := plan.edit_words:
        for kind, count in zip(("embedded", "changed"), words, strict=True):
            metrics.edit_words.add(count, {"source": source, "kind": kind})


def count_failure(source: str, error: Exception, step: str) -> None:
    """`step` is the reason for an error that names none."""
    reason = next((reason for kind, reason in _REASONS.items() if isinstance(error, kind)), step)
    if str(error).startswith(NO_TEXT):
        reason = "no_text"
    elif step == "embedder" and isinstance(error, RefusedError):
        reason = "embedder_refused"
    elif wait_asked_by(error):
        reason = f"{step}_throttled"
    metrics.failures.add(1, {"source": source, "reason": reason})


def new_words(before: Iterable[str], after: Iterable[str]) -> int:
    """How many words of the later texts the earlier ones lack, wherever they stand."""
    return (Counter(" ".join(after).split()) - Counter(" ".join(before).split())).total()
