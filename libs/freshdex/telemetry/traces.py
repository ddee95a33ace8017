"""Carries a trace from one service to the next."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import Attributes

tracer = trace.get_tracer("freshdex")
is_exported = False

_IDS = RandomIdGenerator()
_W3C = TraceContextTextMapPropagator()


def span(name: str, attributes: Attributes = None) -> AbstractContextManager[object]:
    """Costs nothing inside a trace that is not being recorded."""
    parent = trace.get_current_span()
    if parent is not trace.INVALID_SPAN and not parent.get_span_context().trace_flags.sampled:
        return nullcontext()
    return tracer.start_as_current_span(name, attributes=attributes)


def trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    propagate.inject(headers)
    return headers


def own_trace() -> list[str] | None:
    """The current span, in the form that `link_to` takes. None unless it is being recorded."""
    if not trace.get_current_span().is_recording():
        return None
    _W3C.inject(carrier := dict[str, str]())
    return [carrier["traceparent"]]


def link_to(traceparents: Iterable[str]) -> None:
    """Says that the current span also does the work that these other traces asked for."""
    current = trace.get_current_span()
    for traceparent in set(traceparents) if current.is_recording() else ():
        other = trace.get_current_span(_W3C.extract({"traceparent": traceparent}, Context())).get_span_context()
        if other.trace_id != current.get_span_context().trace_id:
            current.add_link(other)


def join_traces(name: str, spans: Sequence[trace.Span]) -> AbstractContextManager[object]:
    """A span below the first of these that is in a trace, a recorded one if there is any, with links to the others."""
    if not (traced := [one for one in spans if one is not trace.INVALID_SPAN]):
        return nullcontext()
    first, *others = sorted(traced, key=lambda one: not _is_sampled(one))
    links = [trace.Link(other.get_span_context()) for other in others]
    return tracer.start_as_current_span(name, trace.set_span_in_context(first), links=links)


def continue_trace(
    name: str, carriers: Sequence[Mapping[str, str]], kind: trace.SpanKind, attributes: Attributes = None
) -> AbstractContextManager[trace.Span]:
    """A span in the first recorded trace among the carriers, with links to the traces of the others."""
    if not is_exported and not any("traceparent" in carrier for carrier in carriers):
        ids = trace.SpanContext(_IDS.generate_trace_id(), _IDS.generate_span_id(), is_remote=False)
        return trace.use_span(trace.NonRecordingSpan(ids))  # all that the logs need, at a fraction of the cost
    parent, *others = contexts = [propagate.extract(carrier, Context()) for carrier in carriers]
    if others:
        parent, *others = sorted(contexts, key=lambda context: not _is_sampled(trace.get_current_span(context)))
    links = [trace.Link(trace.get_current_span(other).get_span_context()) for other in others]
    return tracer.start_as_current_span(name, parent, kind, attributes, links)


def _is_sampled(one: trace.Span) -> bool:
    return one.get_span_context().trace_flags.sampled
