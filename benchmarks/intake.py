"""Signed webhooks a second, beside a bare aiohttp handler that publishes to JetStream."""

import argparse
import asyncio
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

import nats
import orjson
import uvloop
from aiohttp import web

from freshdex.config import Config
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.servers import embedded_servers
from tests.support.cms import SECRET, Cms, signed
from tests.support.command import Command, free_ports


def serve_bare(nats_url: str, port: int) -> None:
    async def application() -> web.Application:
        jetstream = (await nats.connect(nats_url)).jetstream()
        await jetstream.add_stream(name="bare", subjects=["bare"])

        async def receive(request: web.Request) -> web.Response:
            await jetstream.publish("bare", await request.read())
            return web.Response(text="{}")

        app = web.Application()
        app.router.add_post("/v1/hooks/docs", receive)
        return app

    web.run_app(application(), host="127.0.0.1", port=port, access_log=None, print=None, loop=uvloop.new_event_loop())


def request_for(doc_id: str) -> bytes:
    body = orjson.dumps({"ids": [doc_id]})
    headers = signed(body) | {"Host": "localhost", "Content-Length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /v1/hooks/docs HTTP/1.1\r\n{head}\r\n".encode() + body


async def rate(port: int, requests: list[bytes], connections: int) -> float:
    """Raw sockets, since an HTTP client would cost more than either server."""
    remaining = iter(requests)

    async def send() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in remaining:
            writer.write(request)
            if not (answer := await reader.readuntil(b"}")).startswith(b"HTTP/1.1 200"):
                raise RuntimeError(answer)
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(send() for _ in range(connections)))
    return len(requests) / (time.perf_counter() - started)


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.intake", description=__doc__)
    parser.add_argument("--webhooks", type=int, default=20_000, help="per round, each for a new document")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 16, 64, 256])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, DataDir.locked(Path(scratch, "bare")) as directory:
        async with Cms.running() as cms, embedded_servers(Config(), directory, Console(), {"nats"}) as config:
            source = f'[sources.docs]\nkind = "http"\nurl = "{cms.url}"\nwebhook_secret = "{SECRET}"\n'
            Path(scratch, "freshdex.toml").write_text(source)
            async with Command.running("up", cwd=scratch, port=(port := free_ports())) as up:
                spawn = multiprocessing.get_context("spawn")
                bare = spawn.Process(
                    target=serve_bare, args=(config.servers.nats, bare_port := free_ports()), daemon=True
                )
                bare.start()
                await up.prints("Ready")
                await up.ok("POST", "/v1/sources/docs/pause")
                (worker := up.child("worker")).suspend()  # nothing consumes the bare handler's messages either
                print("| connections | bare, per second | freshdex, per second | ratio |\n| --- | --- | --- | --- |")
                sent = 0
                for connections in options.connections:
                    count = min(options.webhooks, 2000 * connections)
                    rounds = []
                    for _ in range(options.rounds):
                        requests = [request_for(f"doc{sent + number}") for number in range(count)]
                        sent += count
                        rounds.append([await rate(target, requests, connections) for target in (bare_port, port + 1)])
                        await asyncio.sleep(3)
                    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
                    print(f"| {connections} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.2f} |")
                bare.terminate()
                worker.resume()
                if (stored := (await up.status())["pending"]) != sent:
                    raise RuntimeError(f"{sent} webhooks were acknowledged, and {stored} stored")


if __name__ == "__main__":
    uvloop.run(main())
