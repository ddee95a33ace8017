"""The text of `/metrics`."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import prometheus_client
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families

from freshdex.telemetry import metrics
from freshdex.telemetry.instruments import Seconds

CONTENT_TYPE = prometheus_client.CONTENT_TYPE_PLAIN_0_0_4

_PUBLIC = ("freshdex_request_duration_", "process_", "python_")
_collecting = threading.Lock()
"""Two collections at once would share one's samples, and repeat them."""


@dataclass(frozen=True, slots=True)
class _Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def everything() -> bytes:
    return _text(_collect())


def public() -> bytes:
    """What says nothing about any source."""
    return _text(family for family in _collect() if family.name.startswith(_PUBLIC))


def merged(texts: Mapping[str, bytes | None]) -> bytes:
    """One text from those of several services. None stands for a service that gave none."""
    is_up = GaugeMetricFamily("freshdex_service_up", "1 if the service's metrics could be read", labels=["service"])
    families: dict[str, Metric] = {is_up.name: is_up}
    for service, text in texts.items():
        is_up.add_metric([service], text is not None)
        for family in text_string_to_metric_families((text or b"").decode()):
            joined = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            joined.samples += [one._replace(labels=one.labels | {"service": service}) for one in family.samples]
    return _text(families.values())


def _collect() -> Iterable[Metric]:
    with _collecting:
        families = {family.name: family for family in prometheus_client.REGISTRY.collect()}
    for family in families.values():
        family.samples = [one._replace(labels=_without_scope(one.labels)) for one in family.samples]
    for histogram in (metrics.lag, metrics.stage_lag, metrics.sweep_duration):
        if histogram.expected:
            _add_empty_series(families, histogram)
    return families.values()


def _without_scope(labels: Mapping[str, str]) -> dict[str, str]:
    """There is only one, and it would add three labels to every line."""
    return {name: value for name, value in labels.items() if not name.startswith("otel_scope_")}


def _add_empty_series(families: dict[str, Metric], histogram: Seconds) -> None:
    name = histogram.name.replace(".", "_") + "_seconds"
    family = families.setdefault(name, HistogramMetricFamily(name, histogram.description))
    present = {frozenset(one.labels.items()) for one in family.samples if one.name == f"{name}_count"}
    for labels in histogram.expected:
        if frozenset(labels.items()) not in present:
            for bound in (*histogram.buckets, "+Inf"):
                family.add_sample(f"{name}_bucket", labels | {"le": str(bound)}, 0)
            family.add_sample(f"{name}_count", labels, 0)
            family.add_sample(f"{name}_sum", labels, 0)


def _text(families: Iterable[Metric]) -> bytes:
    return prometheus_client.generate_latest(_Families(families))
