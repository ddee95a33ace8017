"""What a source held and when, and the promises that an answer can break. Times are those of `time.time()`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

Kind = Literal["mixed", "vanished", "leaked", "outdated", "flattered"]

_ROUNDING = 1e-5
"""Postgres counts in microseconds."""


@dataclass(slots=True)
class State:
    """A document between two changes. A deleted one has no chunks and no readers."""

    version: str
    chunks: Sequence[str]
    readers: frozenset[str]
    since: float
    until: float = math.inf
    acknowledged_at: float = math.inf
    """When a hint with `wait` for it was answered."""


History = Mapping[str, Sequence[State]]


class Exchange(NamedTuple):
    target: str
    """The document whose every chunk matches the query best."""
    request: dict[str, Any]
    sent_at: float
    answer: dict[str, Any]
    answered_at: float


class Violation(NamedTuple):
    kind: Kind
    doc_id: str
    detail: str


def clock(moment: float) -> str:
    """As the logs give it."""
    return datetime.fromtimestamp(moment, UTC).time().isoformat("milliseconds")


def possible_states(states: Sequence[State], exchange: Exchange) -> Sequence[State]:
    """From the last that was acknowledged before the request, to the last that began before the answer."""
    first = max((at for at, state in enumerate(states) if state.acknowledged_at < exchange.sent_at), default=0)
    return [state for state in states[first:] if state.since < exchange.answered_at]


def must_be_found(history: History, exchange: Exchange) -> bool:
    """What `max_age` left out is counted but not named, so it may be the target. So may what a wipe took."""
    if "refilled" in exchange.answer.get("degraded", ""):
        return False
    states = possible_states(history[exchange.target], exchange)
    return not exchange.answer["withheld"] and all(_may_read(state, exchange) for state in states)


def violations(history: History, exchange: Exchange) -> Iterator[Violation]:
    versions: dict[str, str] = {}
    for result in exchange.answer["results"]:
        doc_id, version = result["doc_id"], result["version"]
        if versions.setdefault(doc_id, version) != version:
            yield Violation("mixed", doc_id, f"the answer has versions {versions[doc_id]} and {version}")
        for kind, detail in _faults(history[doc_id], result, exchange):
            yield Violation(kind, doc_id, f"version {version}: {detail}")
    if exchange.target not in versions and must_be_found(history, exchange):
        yield Violation("vanished", exchange.target, "it was readable throughout, and is not in the answer")


def _faults(states: Sequence[State], result: dict[str, Any], exchange: Exchange) -> Iterator[tuple[Kind, str]]:
    shown = next((state for state in states if state.version == result["version"]), None)
    if shown is None:
        yield "mixed", "the source never held it"
        return
    for chunk in (result, *result.get("neighbours", ())):
        if (chunk["position"], chunk["text"]) not in enumerate(shown.chunks):
            yield "mixed", f"its chunk {chunk['position']} is not {chunk['text']!r}"

    superseding = [one for one in states if one.since > shown.since and one.acknowledged_at < exchange.sent_at]
    if not _may_read(shown, exchange):
        yield "leaked", "the caller is not among its readers"
    elif revoking := [state for state in superseding if not _may_read(state, exchange)]:
        yield "leaked", f"version {revoking[0].version} had taken it from the caller"
    elif superseding:
        yield "outdated", f"version {superseding[-1].version} had been acknowledged"

    verified_at = datetime.fromisoformat(result["freshness"]["verified_at"]).timestamp()
    least_age = exchange.sent_at - verified_at - _ROUNDING
    if (late := verified_at - min(shown.until, exchange.answered_at)) > _ROUNDING:
        yield "flattered", f"verified_at is {late:.6f} s after the source last held it"
    if result["freshness"]["age_seconds"] < least_age:
        yield "flattered", f"age_seconds is under {least_age:.6f}"
    if exchange.request.get("max_age", math.inf) < least_age:
        yield "flattered", f"it was {least_age:.6f} s old when the request was sent, which is over max_age"


def _may_read(state: State, exchange: Exchange) -> bool:
    return not state.readers.isdisjoint(exchange.request["principals"])
