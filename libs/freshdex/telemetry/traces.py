"""Carries a trace from one service to the next."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.util.types import Attributes

tracer = trace.get_tracer("freshdex")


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


def join_traces(name: str, spans: Sequence[trace.Span]) -> AbstractContextManager[object]:
    """A span below the first of these that is in a trace, with links to the others."""
    if not (traced := [one for one in spans if one is not trace.INVALID_SPAN]):
        return nullcontext()
    first, *others = traced
    links = [trace.Link(other.get_span_context()) for other in others]
    return tracer.start_as_current_span(name, trace.set_span_in_context(first), links=links)


def continue_trace(
    name: str, carriers: Sequence[Mapping[str, str]], kind: trace.SpanKind, attributes: Attributes = None
) -> AbstractContextManager[trace.Span]:
    """A span in the trace of the first carrier, with links to the traces of the others."""
    parent, *others = (propagate.extract(carrier, Context()) for carrier in carriers)
    links = [trace.Link(trace.get_current_span(other).get_span_context()) for other in others]
    return tracer.start_as_current_span(name, parent, kind, attributes, links)
