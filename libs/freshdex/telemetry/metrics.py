"""Every instrument, so that the names are in one place."""

import enum
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from opentelemetry import metrics

_meter = metrics.get_meter("freshdex")
_UP_TO_A_DAY = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600, 21600, 86400]


def _counter(name: str, description: str) -> metrics.Counter:
    return _meter.create_counter(f"freshdex.{name}", description=description)


def _seconds(name: str, description: str, buckets: Sequence[float] = _UP_TO_A_DAY) -> metrics.Histogram:
    return _meter.create_histogram(f"freshdex.{name}", "s", description, explicit_bucket_boundaries_advisory=buckets)


hints = _counter("hints", "Hints stored, by source and trigger")
observations = _counter("observations", "Fetches, by source and outcome")
publications = _counter("publications", "Publications, by source and outcome")
failures = _counter("failures", "Failed attempts, by source and reason")
changes = _counter("changes", "Live changes that became searchable, by source and whether within their budget")
embeddings = _counter("embeddings", "Chunks of published documents, by source: embedded (spent) or not (saved)")
edit_words = _counter("edit.words", "Words of edits, by source: changed in the text, and embedded for that")
drift = _counter("drift", "Differences found by sweeps, by source and kind")
index_repairs = _counter("index.repairs", "Rows that audits removed from Milvus, or restored")
actor_restarts = _counter("actor.restarts", "Actors restarted after a failure")
lag = _seconds("index.lag", "From a change in the source to searchable, by source and kind: live or backfill")
stage_lag = _seconds("index.stage", "The parts of that lag, by source, kind and stage")
sweep_duration = _seconds("sweep.duration", "Time that a sweep took, by source and depth")
request_duration = _seconds(
    "request.duration",
    "Time to answer an HTTP request, by route and status",
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
)


class Gauge(enum.Enum):
    """What the reconciler reads from the registry for each source: a name, a unit and a description."""

    HEALTHY = "source.healthy", "", "1 while the source can be read in full"
    PAUSED = "source.paused", "", "1 while an operator has paused the source"
    BUDGET = "source.budget", "s", "The shortest staleness budget among the source's tiers"
    DOCUMENTS = "documents", "", "Documents in each state"
    COVERAGE = "coverage.ratio", "", "The share of the source's known documents that are served"
    VERIFIED_WITHIN = "documents.verified", "", "Served documents that were verified within `le` seconds"
    OLDEST_AGE = "oldest.age", "s", "The longest time since a served document was verified"
    WITHIN_BUDGET = "changes.within_budget.ratio", "", "The share of the last hour's changes that met their budget"
    OVERDUE = "changes.overdue", "", "Known changes that are past their budget and not searchable"
    LANE_DEPTH = "lane.depth", "", "Documents that wait, by stage and lane"
    LANE_AGE = "lane.age", "s", "The longest wait, by stage and lane"
    LAST_DRIFT = "sweep.drift", "", "Differences that the last sweep found, by kind"
    DRIFT_STREAK = "sweep.drift_streak", "", "Sweeps in a row that found changes which no event had announced"
    DRIFTS_SINCE_EVENT = "sweep.drifts_since_event", "", "Such sweeps since the source last announced a change"
    SWEEP_AGE = "sweep.age", "s", "Time since the last complete sweep began"
    SWEEP_DEADLINE = "sweep.deadline", "s", "The age past which sweeps count as not completing"


class Reading(NamedTuple):
    gauge: Gauge
    value: float
    labels: dict[str, str]


_readings: list[Reading] = []


def show(readings: Sequence[Reading]) -> None:
    """Replaces every gauge's values."""
    _readings[:] = readings


def _observe(gauge: Gauge, _options: metrics.CallbackOptions) -> list[metrics.Observation]:
    return [metrics.Observation(one.value, one.labels) for one in list(_readings) if one.gauge is gauge]


for _gauge in Gauge:
    _name, _unit, _description = _gauge.value
    _meter.create_observable_gauge(f"freshdex.{_name}", [partial(_observe, _gauge)], _unit, _description)
