"""What a collector receives from a real `freshdex up`."""

import asyncio
import secrets
from types import SimpleNamespace

import orjson
import pytest

from freshdex.testing.embedder import HashingEmbedder
from tests.support.cms import Cms
from tests.support.collector import Collector
from tests.support.up import Up, samples, scrape
from tests.support.waiting import Gate, eventually

WEBHOOK = "POST /v1/hooks/{source}"


@pytest.fixture(scope="module")
async def traced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up")
    async with Cms.running() as cms, HashingEmbedder.running() as embedder, Collector.running() as collector:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
        }
        cms.put("first", "lemon")
        async with Up.running(folder, cms, embedder, {"embedder": embedder.settings | {"concurrency": 1}}, env) as up:
            await up.api.idle()
            yield SimpleNamespace(up=up, collector=collector, logs=folder / ".freshdex/logs")


@pytest.fixture
def up(traced):
    return traced.up


@pytest.fixture
def collector(traced):
    return traced.collector


def new_trace():
    trace, span = secrets.token_hex(16), secrets.token_hex(8)
    return trace, span, {"traceparent": f"00-{trace}-{span}-01"}


async def hook_in_new_trace(up, doc_id):
    trace, _, headers = new_trace()
    assert await up.hook(doc_id, headers=headers) == 200
    return trace


def serving(collector, name, traces):
    """The spans of this name that are in one of the traces and link to all the others."""
    return [span for span in collector.named(name) if set(traces) <= {span.trace, *span.links}]


async def test_one_trace_follows_a_change_from_the_webhook_to_milvus_and_the_commit(up, collector):
    await up.edit("a", "apple")

    (fetch,) = await eventually(lambda: collector.named("fetch", id="a"))
    expected = {("detector", step) for step in (WEBHOOK, "webhooks", "hint")} | {
        ("worker", step) for step in ("observe", "fetch", "publish", "embed", "write", "milvus write", "flip")
    }
    await eventually(lambda: collector.steps(fetch.trace) >= expected | {("worker", "write behind")})
    spans = {span.id: span for span in collector.spans if span.trace == fetch.trace}
    assert [span.name for span in spans.values() if span.parent not in spans] == [WEBHOOK]


async def test_hints_that_coalesce_are_linked_to_the_fetch_and_the_publication_that_serve_them(up, collector):
    up.cms.put("b", "banana")
    await up.api.ok("POST", "/v1/sources/docs/pause")
    traces = [await hook_in_new_trace(up, "b") for _ in range(3)]
    await up.api.ok("POST", "/v1/sources/docs/resume")
    await up.api.shows("banana", "b")

    await eventually(lambda: serving(collector, "fetch", traces) and serving(collector, "publish", traces))
    assert len(up.cms.fetches("b")) == 1


async def test_changes_that_share_an_embedding_request_are_linked_to_it(up, collector):
    async def embedded_next(doc_id):
        up.cms.put(doc_id, doc_id)
        trace = await hook_in_new_trace(up, doc_id)
        await eventually(lambda: ("worker", "observe") in collector.steps(trace))
        await asyncio.sleep(0.3)  # so that each is published apart
        return trace

    up.embedder.intercept = (busy := Gate()).hold
    try:
        for arrivals, doc_id in enumerate(("cherry", "date"), 1):  # its one turn, and the one for live edits
            await embedded_next(doc_id)
            await busy.reached(arrivals)
        traces = [await embedded_next(doc_id) for doc_id in ("elder", "fig")]
    finally:
        busy.open()

    (embed,) = await eventually(lambda: serving(collector, "embed", traces))
    assert embed.attributes["texts"] == 2


async def test_a_query_continues_its_callers_trace(up, collector):
    trace, caller, headers = new_trace()
    await up.api.ok("POST", "/v1/search", {"query": "lemon", "mode": "dense"}, headers=headers)

    expected = {("query", step) for step in ("POST /v1/search", "embed", "milvus search")}
    await eventually(lambda: collector.steps(trace) >= expected)
    assert [span.parent for span in collector.named("POST /v1/search") if span.trace == trace] == [caller]


async def test_a_log_line_carries_the_trace_of_the_webhook_that_led_to_it(up, collector, traced):
    def lines():
        events = map(orjson.loads, (traced.logs / "worker.log").read_text().splitlines())
        return [event for event in events if event.get("id") == "empty"]

    up.cms.put("empty", "")
    trace = await hook_in_new_trace(up, "empty")

    (line,) = await eventually(lines)
    assert line["trace_id"] == trace
    await eventually(lambda: line["span_id"] in {span.id for span in collector.spans})


async def test_metrics_arrive_with_the_values_that_the_source_and_the_embedder_saw(up, collector):
    for doc_id in ("g", "copy of g"):
        await up.edit(doc_id, "grape")
    up.cms.put("unannounced", "hazel")
    await up.api.settle()
    documents = sum(bool(document["text"]) for document in up.cms.documents.values())
    status = await up.api.ok("GET", "/v1/status")

    def total(name, **labels):
        return collector.total(f"freshdex.{name}", source="docs", installation=status["installation"], **labels)

    await eventually(
        lambda: total("documents", state="served") == total("publications", outcome="published") == documents
    )
    assert total("embeddings", outcome="spent") == documents - 1
    assert total("embeddings", outcome="saved") == 1
    assert total("index.lag", kind="backfill") == 1
    live = total("index.lag", kind="live")
    assert live == total("changes", budget="met") == status["sources"]["docs"]["lag"]["changes"] >= 3
    assert {total("index.stage", kind="live", stage=one) for one in ("detection", "processing", "visibility")} == {live}
    assert (total("drift"), total("sweep.drift", kind="missing"), total("sweep.duration")) == (1, 1, 2)
    assert total("documents.verified", within_seconds="300") == documents


async def test_without_keys_the_metrics_are_for_this_machine_only(up):
    status, text = await scrape(up.api.url)
    assert status == 200
    assert "freshdex_documents" in {one.name for one in samples(text)}
    for header in ({"Host": "other.example"}, {"Origin": "https://other.example"}):
        assert (await scrape(up.api.url, **header))[0] == 403
