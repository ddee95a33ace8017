"""Switches telemetry on for one process. Nothing leaves it unless an OTLP endpoint is set."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import orjson
import structlog
from aiohttp.http import HttpProcessingError
from opentelemetry import metrics, trace
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from structlog.typing import EventDict, Processor

from freshdex.telemetry.redaction import redact


@contextmanager
def telemetry(service: str, level: str) -> Iterator[None]:
    configure_logs(level)
    structlog.contextvars.bind_contextvars(service=service)
    resource = Resource.create({"service.name": f"freshdex-{service}"})
    is_exported = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    # Spans that go nowhere record nothing, and still give the logs their ids.
    tracer_provider = TracerProvider(None if is_exported else ALWAYS_OFF, resource)
    if is_exported:
        from freshdex.telemetry.export import RedactingExporter

        tracer_provider.add_span_processor(BatchSpanProcessor(RedactingExporter()))
    trace.set_tracer_provider(tracer_provider)
    metrics.set_meter_provider(MeterProvider([PrometheusMetricReader()], resource))
    try:
        yield
    finally:
        tracer_provider.shutdown()


def configure_logs(level: str) -> None:
    """Readable lines on a terminal, and JSON lines anywhere else."""
    common: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _add_trace_id,
        structlog.processors.format_exc_info,
        _redact_values,
    ]
    render: Processor = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else _render_json
    structlog.configure(
        processors=[*common, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=common))
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
    logging.getLogger("aiohttp.server").addFilter(_without_request)


def _without_request(record: logging.LogRecord) -> bool:
    """aiohttp quotes the line of a request that it cannot parse, and that may be the one with a token."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        record.msg, record.exc_info = f"{record.msg}: {type(error).__name__}", None
    return True


def _redact_values(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {key: redact(value) if isinstance(value, str) else value for key, value in event.items()}


def _render_json(_logger: object, _method: str, event: EventDict) -> str:
    return orjson.dumps(event, default=str).decode()


def _add_trace_id(_logger: object, _method: str, event: EventDict) -> EventDict:
    if (span := trace.get_current_span().get_span_context()).is_valid:
        event["trace_id"] = trace.format_trace_id(span.trace_id)
    return event
