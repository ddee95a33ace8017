"""From a write to the store to a search result. Sweeps are an hour apart, so only an event can explain a change."""

import asyncio
import json
import secrets
from contextlib import AsyncExitStack, aclosing

import aiohttp
import nats
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from freshdex.errors import SourceUnavailableError
from freshdex.sources.objects import S3Settings, S3Source
from freshdex_cli.embedded.servers import free_port
from tests.sources.test_object_events import created, grid, records
from tests.stores import peers
from tests.support.waiting import eventually

AWKWARD = ["kb/a b.md", "kb/a+b.md", "kb/a%20b.md", "kb/100%.md", "kb/深い/漢字.md"]


def hook(stack):
    return f"http://127.0.0.1:{stack.running['detector'].port}/v1/hooks/files"


class Rig:
    """Wires a bucket to a stack, by one route for each method."""

    def __init__(self, new_stack, servers, moto, folder, resources):
        self._new_stack, self._nats, self._moto, self._folder = new_stack, servers.nats, moto, folder
        self._enter = resources.enter_async_context
        self._name = f"events{secrets.token_hex(4)}"

    async def stack_for(self, table):
        return await self._new_stack(sources={"files": table | {"prefix": "kb/", "sweep_interval": "1h"}})

    async def start(self, stack, *names):
        await stack.start(*names)
        await eventually(stack.is_ready)
        await stack.settle("files")
        return stack

    async def webhook(self):
        bucket = peers.Bucket(peers.url_of(port := free_port()))
        stack = await (await self.stack_for(bucket.table | {"webhook_token": "hush"})).start("detector")
        target = {"WEBHOOK_ENABLE_W": "on", "WEBHOOK_ENDPOINT_W": hook(stack), "WEBHOOK_AUTH_TOKEN_W": "hush"}
        await self._enter(peers.minio(self._folder, port, **target))
        await (await self._enter(bucket.created())).notify("arn:minio:sqs::W:webhook")
        return await self.start(stack, "query", "worker", "reconciler"), bucket

    async def nats(self, stream=None):
        server = URL(self._nats)
        target = {"ENABLE": "on", "ADDRESS": server.host_port_subcomponent, "TOKEN": server.user}
        target |= {"SUBJECT": self._name, "JETSTREAM": "on" if stream else "off"}
        notify = {f"NATS_{name}_N": value for name, value in target.items()}
        bucket = peers.Bucket(await self._enter(peers.minio(self._folder, free_port(), **notify)))
        await (await self._enter(bucket.created())).notify("arn:minio:sqs::N:nats")
        table = bucket.table | {"nats": {"url": self._nats, "subject": self._name, "stream": stream}}
        return await self.start(await self.stack_for(table)), bucket

    async def jetstream(self):
        async with await nats.connect(self._nats) as client:
            await client.jetstream().add_stream(name=self._name, subjects=[self._name])
        return await self.nats(stream=self._name)

    async def sqs(self, *, through_sns=False):
        bucket = await self._enter(peers.Bucket(self._moto).created())
        sqs = await self._enter(peers.aws("sqs", self._moto))
        url = (await sqs.create_queue(QueueName=self._name))["QueueUrl"]
        arn = (await sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"]))["Attributes"]["QueueArn"]
        if through_sns:
            sns, topic = await self._topic()
            await sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)
        await bucket.notify(topic if through_sns else arn)
        return await self.start(await self.stack_for(bucket.table | {"sqs": {"queue_url": url}})), bucket

    async def sns_to_sqs(self):
        return await self.sqs(through_sns=True)

    async def sns(self):
        async def certificate(request):
            # moto tells its services apart by the scope of a request's signature.
            headers = {"Authorization": "AWS4-HMAC-SHA256 Credential=testuser/20260101/us-east-1/sns/aws4_request"}
            async with aiohttp.request("GET", self._moto + request.path, headers=headers) as response:
                return web.Response(status=response.status, body=await response.read())

        front = await self._enter(RawTestServer(certificate, host="127.0.0.1"))
        bucket = await self._enter(peers.Bucket(self._moto).created())
        sns, topic = await self._topic()
        table = bucket.table | {"sns": {"topics": topic, "endpoint": peers.url_of(front.port)}}
        stack = await self.start(await self.stack_for(table))
        await sns.subscribe(TopicArn=topic, Protocol="http", Endpoint=hook(stack))
        await bucket.notify(topic)
        return stack, bucket

    async def _topic(self):
        sns = await self._enter(peers.aws("sns", self._moto))
        return sns, (await sns.create_topic(Name=self._name))["TopicArn"]


@pytest.fixture
async def rig(new_stack, servers, moto, tmp_path):
    async with AsyncExitStack() as resources:
        yield Rig(new_stack, servers, moto, tmp_path, resources)


@pytest.mark.parametrize("route", ["webhook", "nats", "jetstream", "sqs", "sns_to_sqs", "sns"])
async def test_puts_edits_and_deletes_arrive(rig, route):
    stack, bucket = await getattr(rig, route)()
    for key in ("outside.md", "kb/picture.png", *AWKWARD):
        await bucket.put(key, "walrus")
    await stack.shows("walrus", *AWKWARD)

    edited, deleted, *kept = AWKWARD
    await bucket.put(edited, "narwhal")
    await bucket.delete(deleted)
    await stack.shows("narwhal", edited)
    await stack.shows("walrus", *kept)
    report = await stack.settle("files")
    assert (report["complete"], report["missing"], report["stale"], report["orphaned"]) == (True, 0, 0, 0)


async def test_a_rename_in_either_order_embeds_nothing(rig):
    stack, bucket = await rig.webhook()
    await bucket.put("kb/first.md", "walrus")
    await stack.shows("walrus", "kb/first.md")
    embedded = list(stack.embedder.texts)

    await bucket.copy("kb/first.md", "kb/second.md")
    await stack.shows("walrus", "kb/first.md", "kb/second.md")
    await bucket.delete("kb/first.md")
    await stack.shows("walrus", "kb/second.md")

    await bucket.delete("kb/second.md")
    await stack.shows("walrus")
    await bucket.put("kb/third.md", "walrus")
    await stack.shows("walrus", "kb/third.md")
    assert stack.embedder.texts == embedded


async def test_an_object_removed_while_events_are_off_goes_with_the_next_sweep(rig):
    stack, bucket = await rig.webhook()
    for key in AWKWARD:
        await bucket.put(key, "walrus")
    await stack.shows("walrus", *AWKWARD)
    await bucket.notify(None)
    await bucket.delete(AWKWARD[0])
    assert (await stack.settle("files"))["orphaned"] == 1
    assert await stack.found("walrus") == set(AWKWARD[1:])


async def test_2500_keys_under_a_prefix_are_indexed_and_stay(rig, bucket):
    for start in range(0, 2500, 10):
        await asyncio.gather(*(bucket.put(f"kb/{number}.md", f"note {number}") for number in range(start, start + 10)))
    await bucket.put("outside.md", "note")
    stack = await rig.start(await rig.stack_for(bucket.table))
    await stack.hint("outside.md", source="files")
    report = await stack.settle("files")
    assert (report["complete"], report["missing"], report["stale"], report["orphaned"]) == (True, 0, 0, 0)
    assert (await stack.status("files"))["documents"] == 2500


async def test_event_grid_through_the_detector(rig, container):
    stack = await rig.start(
        await rig.stack_for(container.table | {"account_key": peers.AZURE_KEY, "webhook_token": "t"})
    )

    async def send(method, token="t", **options):
        async with aiohttp.request(method, hook(stack), params={"token": token}, **options) as response:
            return response

    def event(name, key, **data):
        return [grid(name, key, peers.AZURE_ACCOUNT, container.name, **data)]

    handshake = await send("OPTIONS", headers={"WebHook-Request-Origin": "eventgrid.azure.net"})
    assert (handshake.status, handshake.headers["WebHook-Allowed-Origin"]) == (200, "eventgrid.azure.net")

    for key in ("kb/old/a.md", "kb/older.md"):
        await container.put(key, "walrus")
    assert (await send("POST", "wrong", json=event("BlobCreated", "kb/older.md"))).status == 401
    assert (await send("POST", data="{")).status == 400
    assert (await send("POST", json=event("BlobCreated", "kb/old/a.md"))).status == 200
    await stack.shows("walrus", "kb/old/a.md")

    await container.put("kb/new/a.md", "walrus")
    await container.delete("kb/old/a.md")
    old = f"https://{peers.AZURE_ACCOUNT}.dfs.core.windows.net/{container.name}/kb/old"
    await send("POST", json=event("DirectoryRenamed", "kb/new", sourceUrl=old))
    await stack.shows("walrus", "kb/new/a.md", "kb/older.md")

    await container.delete("kb/new/a.md")
    await send("POST", json=event("DirectoryDeleted", "kb/new"))
    await stack.shows("walrus", "kb/older.md")


def watch(**keys):
    return aclosing(S3Source(S3Settings(bucket="docs", **peers.KEYS, **keys)).watch())


async def next_change(watching):
    async with asyncio.timeout(20):
        while True:
            if (changes := await anext(watching)).touched or changes.missing:
                return changes


async def test_sqs_deletes_a_message_only_once_it_is_stored_and_drops_poison(moto):
    async with peers.aws("sqs", moto) as sqs:
        url = (await sqs.create_queue(QueueName="poison", Attributes={"VisibilityTimeout": "1"}))["QueueUrl"]
        bridged = {"detail-type": "Object Deleted", "detail": {"bucket": {"name": "docs"}, "object": {"key": "b.md"}}}
        for body in ("{", "[]", json.dumps(created("s3", "a.md")), json.dumps(bridged)):
            await sqs.send_message(QueueUrl=url, MessageBody=body)

        async def is_empty():
            names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
            counts = await sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names)
            return set(counts["Attributes"].values()) == {"0"}

        async with watch(sqs={"queue_url": url}) as abandoned:
            first = await next_change(abandoned)
        assert (first.touched, first.missing) == (["a.md"], ["b.md"])
        assert not await is_empty()
        await asyncio.sleep(1.1)
        async with watch(sqs={"queue_url": url}) as watching:
            assert await next_change(watching) == first
            resumed = asyncio.ensure_future(anext(watching))
            await eventually(is_empty)
            resumed.cancel()
            await asyncio.wait([resumed])


async def test_jetstream_keeps_events_for_a_detector_that_is_away(servers):
    table = {"url": servers.nats, "subject": "away", "stream": "away", "consumer": "reader"}
    async with await nats.connect(servers.nats) as client:
        streams = client.jetstream()
        await streams.add_stream(name="away", subjects=["away"])
        async with watch(nats=table) as watching:
            assert (await anext(watching)).gap
        for body in (b"{", json.dumps(records(("s3:ObjectRemoved:Delete", "a.md"))).encode()):
            await streams.publish("away", body)
        async with watch(nats=table) as watching:
            assert (await next_change(watching)).missing == ["a.md"]
            assert (await streams.consumer_info("away", "reader")).ack_floor.stream_seq < 2
            await streams.publish("away", json.dumps(created("s3", "b.md")).encode())
            assert (await next_change(watching)).touched == ["b.md"]
            assert (await streams.consumer_info("away", "reader")).ack_floor.stream_seq == 2
            await streams.delete_stream("away")
            with pytest.raises(SourceUnavailableError):
                await next_change(watching)


async def test_a_lost_nats_connection_ends_the_watch(servers):
    server, writers = URL(servers.nats), []

    async def pipe(reader, writer):
        writers.append(writer)
        while data := await reader.read(65536):
            writer.write(data)

    async def relay(reader, writer):
        from_nats, to_nats = await asyncio.open_connection(server.host, server.port)
        await asyncio.gather(pipe(reader, to_nats), pipe(from_nats, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        url = str(server.with_port(proxy.sockets[0].getsockname()[1]))
        async with watch(nats={"url": url, "subject": "lost"}) as watching:
            await anext(watching)
            for writer in writers:
                writer.close()
            with pytest.raises(SourceUnavailableError):
                await next_change(watching)


async def test_a_queue_that_cannot_be_read_makes_the_source_unavailable(moto, servers):
    for keys in (
        {"sqs": {"queue_url": f"{moto}/123456789012/missing"}},
        {"nats": {"url": servers.nats, "subject": "s", "stream": "missing"}},
        {"nats": {"url": str(URL(servers.nats).with_user("hush")), "subject": "s"}},
        {"nats": {"url": f"nats://hush@127.0.0.1:{free_port()}", "subject": "s"}},
    ):
        async with watch(**keys) as watching:
            with pytest.raises(SourceUnavailableError) as raised:
                await next_change(watching)
        assert "hush" not in str(raised.value)
