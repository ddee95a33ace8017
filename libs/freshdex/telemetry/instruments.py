"""Counters and histograms that name their installation, and whose series can exist before their first event."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from opentelemetry import metrics

Labels = Mapping[str, str | int]

meter = metrics.get_meter("freshdex")
common_labels: dict[str, str] = {}
"""Every series has these. They are no resource attributes, since only the registry knows them."""


class Counter:
    def __init__(self, name: str, description: str) -> None:
        self._counter = meter.create_counter(f"freshdex.{name}", description=description)

    def add(self, amount: int, labels: Labels) -> None:
        self._counter.add(amount, {**labels, **common_labels})

    def expect(self, **values: Iterable[str]) -> None:
        for labels in _combinations(values):
            self.add(0, labels)


class Seconds:
    """A histogram of durations."""

    def __init__(self, name: str, description: str, buckets: Sequence[float]) -> None:
        self.name = f"freshdex.{name}"
        self.description = description
        self.buckets = [float(bound) for bound in buckets]
        self.expected: list[dict[str, str]] = []
        """OpenTelemetry has no empty histograms, so `/metrics` adds them."""
        self._histogram = meter.create_histogram(
            self.name, "s", description, explicit_bucket_boundaries_advisory=self.buckets
        )

    def record(self, seconds: float, labels: Labels) -> None:
        self._histogram.record(seconds, {**labels, **common_labels})

    def expect(self, **values: Iterable[str]) -> None:
        self.expected = [labels | common_labels for labels in _combinations(values)]


def _combinations(values: Mapping[str, Iterable[str]]) -> Iterator[dict[str, str]]:
    return (dict(zip(values, one, strict=True)) for one in itertools.product(*values.values()))
