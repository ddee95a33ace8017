"""An OTLP/HTTP receiver."""

from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from freshdex.testing.loopback import on_loopback


class Span(NamedTuple):
    service: str
    name: str
    trace: str
    id: str
    parent: str
    links: set[str]
    """The traces that it links to."""
    attributes: dict


class Point(NamedTuple):
    service: str
    instance: str
    name: str
    labels: dict
    value: float
    """For a histogram, its count."""


class Collector:
    def __init__(self):
        self.url = ""
        self.spans = []
        self.intercept = None
        self._points = {}

    @classmethod
    @asynccontextmanager
    async def running(cls):
        collector = cls()
        app = web.Application()
        app.router.add_post("/v1/{signal:traces|metrics}", collector._receive)
        async with on_loopback(app) as collector.url:
            yield collector

    @property
    def points(self):
        """Those of each process's latest export."""
        return [point for points in self._points.values() for point in points]

    def total(self, name, **labels):
        return sum(one.value for one in self.points if one.name == name and labels.items() <= one.labels.items())

    def named(self, name, **attributes):
        return [span for span in self.spans if span.name == name and attributes.items() <= span.attributes.items()]

    def steps(self, trace):
        return {(span.service, span.name) for span in self.spans if span.trace == trace}

    async def _receive(self, request):
        if self.intercept:
            await self.intercept()
        read = self._read_spans if request.match_info["signal"] == "traces" else self._read_points
        read(await request.read())
        return web.Response()

    def _read_spans(self, body):
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _attributes(batch.resource)["service.name"].removeprefix("freshdex-")
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                links = {link.trace_id.hex() for link in span.links}
                self.spans.append(Span(service, span.name, *ids, links, _attributes(span)))

    def _read_points(self, body):
        for batch in ExportMetricsServiceRequest.FromString(body).resource_metrics:
            resource = _attributes(batch.resource)
            process = resource["service.name"].removeprefix("freshdex-"), resource["service.instance.id"]
            self._points[process] = [
                Point(*process, metric.name, _attributes(point), _value(point))
                for scope in batch.scope_metrics
                for metric in scope.metrics
                for point in getattr(metric, metric.WhichOneof("data")).data_points
            ]


def _attributes(message):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in message.attributes}


def _value(point):
    return point.count if hasattr(point, "count") else getattr(point, point.WhichOneof("value"))
