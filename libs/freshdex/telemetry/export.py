"""Sends spans and metrics over OTLP/HTTP."""

from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import Status

from freshdex.errors import ConfigError
from freshdex.telemetry.redaction import redact


def span_processor() -> BatchSpanProcessor:
    try:
        return BatchSpanProcessor(RedactingExporter())
    except ValueError as error:
        raise ConfigError(f"an OTEL_ variable for traces is wrong: {error}") from error


def metric_reader() -> MetricReader:
    try:
        return PeriodicExportingMetricReader(OTLPMetricExporter())
    except ValueError as error:
        raise ConfigError(f"an OTEL_ variable for metrics is wrong: {error}") from error


class RedactingExporter(OTLPSpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return super().export([span if span.status.is_ok else _redacted(span) for span in spans])


def _redacted(span: ReadableSpan) -> ReadableSpan:
    """A span that failed holds the text of its exception, and of all that led to it."""
    events = [
        Event(event.name, {key: redact(str(value)) for key, value in (event.attributes or {}).items()}, event.timestamp)
        for event in span.events
    ]
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        span.attributes,
        events,
        span.links,
        span.kind,
        status=Status(span.status.status_code, redact(span.status.description or "")),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
