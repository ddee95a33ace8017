"""Four processes against servers of the user's own, with one trace through them."""

from contextlib import AsyncExitStack

import aiohttp
import orjson
import pytest

from tests.support.collector import Collector
from tests.support.command import Command, run
from tests.support.up import samples, scrape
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
    async with Collector.running() as running:
        yield running


async def test_a_change_is_traced_from_the_watch_to_the_flip(new_stack, tmp_path, collector):
    stack = await new_stack()
    text = CONFIG.format(servers=stack.config.servers, embedder=stack.embedder, folder=stack.folder)
    (tmp_path / "freshdex.toml").write_text(text)
    assert (await run("migrate", cwd=tmp_path))[0] == 0
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}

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

        (flip,) = await eventually(lambda: collector.named("flip"))
        expected = {("detector", "hint")} | {
            ("worker", step) for step in ("observe", "fetch", "publish", "embed", "write", "milvus write", "flip")
        }
        await eventually(lambda: collector.steps(flip.trace) >= expected)
        _, text = await scrape(services["worker"].url)
        assert [one.value for one in samples(text) if one.labels.get("outcome") == "spent"] == [1]

    assert [service.process.returncode for service in services.values()] == [0] * 4
    events = list(map(orjson.loads, services["reconciler"].output.splitlines()))
    swept = {event["trace_id"] for event in events if event["event"] == "swept"}
    assert swept == {span.trace for span in collector.named("sweep")}


async def test_a_service_that_lingers_is_not_ready_and_still_answers(stack, tmp_path):
    text = CONFIG.format(servers=stack.config.servers, embedder=stack.embedder, folder=stack.folder)
    (tmp_path / "freshdex.toml").write_text(text.replace('"any"', '"hashed-words"'))
    await stack.put("a.md", "apple")
    async with Command.running("serve", "query", "--linger", 5, cwd=tmp_path) as query:
        await eventually(query.is_ready, timeout=90)
        query.process.terminate()

        async def is_leaving():
            return not await query.is_ready()

        await eventually(is_leaving)
        async with aiohttp.ClientSession() as session:
            response = await session.post(f"{query.url}/v1/search", json={"query": "apple"})
            assert (len((await response.json())["results"]), response.headers["Connection"]) == (1, "close")
    assert query.process.returncode == 0
