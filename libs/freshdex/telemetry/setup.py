"""Switches telemetry on for one process. Nothing leaves it unless an OTLP endpoint is set."""

import logging
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import orjson
import structlog
from aiohttp.http import HttpProcessingError
from opentelemetry import metrics, trace
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from structlog.typing import EventDict, Processor

from freshdex.telemetry import traces
from freshdex.telemetry.redaction import redact

_FLUSH_SECONDS = 2.0


@contextmanager
def telemetry(service: str, level: str) -> Iterator[None]:
    configure_logs(level)
    structlog.contextvars.bind_contextvars(service=service)
    replica = Resource({"service.instance.id": str(uuid.uuid4())})
    resource = replica.merge(Resource.create({"service.name": f"freshdex-{service}"}))
    traces.is_exported = _is_exported("TRACES")
    # Spans that go nowhere record nothing, and still give the logs their ids.
    tracers = TracerProvider(None if traces.is_exported else ALWAYS_OFF, resource, shutdown_on_exit=False)
    readers: list[MetricReader] = [PrometheusMetricReader()]
    if traces.is_exported:
        from freshdex.telemetry.export import span_processor  # slow to import

        tracers.add_span_processor(span_processor())
    if _is_exported("METRICS"):
        from freshdex.telemetry.export import metric_reader

        readers.append(metric_reader())
    meters = MeterProvider(readers, resource, shutdown_on_exit=False)
    trace.set_tracer_provider(tracers)
    metrics.set_meter_provider(meters)
    try:
        yield
    finally:
        _flush(tracers.shutdown, meters.shutdown)


def _is_exported(signal: str) -> bool:
    exporters = (os.environ.get(f"OTEL_{signal}_EXPORTER") or "otlp").lower().replace(",", " ").split()
    if "otlp" not in exporters or not _otlp_setting(signal, "ENDPOINT"):
        return False
    if (protocol := _otlp_setting(signal, "PROTOCOL")) not in ("", "http/protobuf"):
        structlog.get_logger().warning(f"{signal.lower()} are sent as http/protobuf, not as {protocol}")
    return True


def _otlp_setting(signal: str, name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _flush(*shutdowns: Callable[[], object]) -> None:
    """Left to themselves, they would wait for a dead collector for longer than a service has to stop."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in shutdowns]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())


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
        event["span_id"] = trace.format_span_id(span.span_id)
    return event
