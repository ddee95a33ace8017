"""Four processes against servers of the user's own, with one trace through them."""

from contextlib import AsyncExitStack

import aiohttp
import orjson
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.command import Command, run
from tests.support.waiting import eventually

CONFIG = """
[servers]
postgres = "{servers.postgres}"
nats = "{servers.nats}"
milvus = "{servers.milvus}"
[embedder]
kind = "openai"
url = "{embedder.url}"
model = "any"
[sources.docs]
kind = "folder"
path = "{folder}"
"""


@pytest.fixture
async def collector():
    """An OTLP receiver: its address, and each span's trace, service and name."""
    spans = []

    async def receive(request):
        for batch in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            (service,) = (item.value.string_value for item in batch.resource.attributes if item.key == "service.name")
            spans.extend(
                (span.trace_id.hex(), service, span.name) for scope in batch.scope_spans for span in scope.spans
            )
        return web.Response()

    app = web.Application()
    app.router.add_post("/v1/traces", receive)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}", spans
    await runner.cleanup()


async def test_a_change_is_traced_from_the_watch_to_the_flip(new_stack, tmp_path, collector):
    stack = await new_stack()
    text = CONFIG.format(servers=stack.config.servers, embedder=stack.embedder, folder=stack.folder)
    (tmp_path / "freshdex.toml").write_text(text)
    assert (await run("migrate", cwd=tmp_path))[0] == 0
    endpoint, spans = collector
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_BSP_SCHEDULE_DELAY": "50"}

    async with AsyncExitStack() as running:
        services = {
            name: await running.enter_async_context(Command.running("serve", name, cwd=tmp_path, env=env))
            for name in ("query", "detector", "worker", "reconciler")
        }
        for service in services.values():
            await eventually(service.is_ready, timeout=90)
        await services["query"].settle()
        stack.write("a.md", "apple")
        await services["query"].shows("apple", "a.md")

        (trace,) = await eventually(lambda: [trace for trace, _, name in spans if name == "flip"])
        expected = {("freshdex-detector", "hint")} | {
            ("freshdex-worker", step) for step in ("observe", "fetch", "publish", "embed", "write", "flip")
        }
        await eventually(lambda: {(service, name) for other, service, name in spans if other == trace} == expected)
        async with aiohttp.request("GET", services["worker"].url + "/metrics") as response:
            assert 'outcome="spent"} 1.0' in await response.text()

    assert [service.process.returncode for service in services.values()] == [0] * 4
    events = list(map(orjson.loads, services["reconciler"].output.splitlines()))
    swept = {event["trace_id"] for event in events if event["event"] == "swept"}
    assert swept == {trace for trace, _, name in spans if name == "sweep"}
