"""`freshdex status`, and the commands that must outlast or page through a service."""

import asyncio
import os
import pty
import signal
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE

import aiohttp
import orjson
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.command import FRESHDEX, run
from tests.support.waiting import eventually


class Relay:
    """Keeps one address for a query service that stops, and comes back on another port."""

    def __init__(self, stack):
        self.stack = stack
        self.calls = 0

    async def handle(self, request):
        self.calls += 1
        try:
            async with aiohttp.request("GET", self.stack.url + request.path_qs) as response:
                return web.Response(body=await response.read(), status=response.status)
        except aiohttp.ClientError:
            return web.Response(status=502)

    async def is_called_again(self):
        await eventually(lambda before=self.calls: self.calls > before + 2)


@pytest.fixture
async def relay(stack):
    relay = Relay(stack)
    async with RawTestServer(relay.handle) as server:
        relay.url = f"http://127.0.0.1:{server.port}"
        yield relay


@asynccontextmanager
async def watching(url, *options, stdout=PIPE):
    process = await asyncio.create_subprocess_exec(
        *(FRESHDEX, "status", "--watch", "--interval", "0.1", "--url", url, *options),
        stdout=stdout,
        stderr=PIPE,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "200", "LINES": "50"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a run in the background ignores it
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def test_status_shows_what_is_wrong_and_nothing_else(stack):
    await stack.put("a.md", "Apples.")
    quiet = (await run("status", "--url", stack.url))[1]
    assert [line.split(":")[0].strip() for line in quiet.splitlines()] == ["docs", "lag", "oldest", "last sweep"]

    await stack.put("bad\nALERT.md", bytes(range(256)))
    stack.folder.rename(stack.folder.with_suffix(".away"))
    assert (await run("sweep", "--url", stack.url))[0] == 1
    await stack.stop("worker")
    await stack.hint("a.md", wait=False)
    text = (await run("status", "--url", stack.url))[1]
    assert text.startswith("ALERT docs: The source cannot be read in full: ")
    assert "\n  coverage: 50% " in text
    assert "\n  waiting to be read: 1 urgent (oldest " in text
    assert "\n  failure: bad\ufffdALERT.md (failed): " in text


async def test_status_tells_of_faster_sweeping(on_cms, cms):
    cms.put("a.md", "Apples.")
    stack = await on_cms()
    cms.put("a.md", "An edit whose webhook is lost.")
    await stack.sweep()
    assert "\n  sweeping faster: every 15 min, " in (await run("status", "--url", stack.url))[1]


async def test_a_piped_watch_prints_changes_only_and_outlasts_the_service(stack, relay):
    await stack.put("a.md", "Apples.")
    async with watching(relay.url, "--json") as process:
        assert orjson.loads(await process.stdout.readline())["sources"]["docs"]["documents"] == 1
        await relay.is_called_again()
        await stack.stop("query")
        assert b"still trying" in await process.stderr.readline()
        await relay.is_called_again()
        await stack.start("query")
        assert orjson.loads(await process.stdout.readline())["sources"]["docs"]["documents"] == 1
        await relay.is_called_again()
        process.send_signal(signal.SIGINT)
        assert await process.communicate() == (b"", b"")
        assert process.returncode == 0

    reading, writing = os.pipe()
    async with watching(relay.url, stdout=writing) as process:
        os.close(writing)
        assert b"docs: healthy" in await asyncio.to_thread(os.read, reading, 4096)
        os.close(reading)
        assert await process.communicate() == (None, b"")


async def test_a_watch_on_a_terminal_redraws_and_gives_the_cursor_back(stack, relay):
    screen, terminal = pty.openpty()
    shown = bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(screen, lambda: shown.extend(os.read(screen, 4096)))
    try:
        async with watching(relay.url, stdout=terminal) as process:
            await eventually(lambda: b"0 documents" in shown)
            await stack.put("a.md", "Apples.")
            await eventually(lambda: b"1 document" in shown)
            await stack.stop("query")
            await eventually(lambda: b"Still trying" in shown)
            process.send_signal(signal.SIGINT)
            assert await process.wait() == 0
            await eventually(lambda: shown.endswith(b"\x1b[?25h"))
            assert b"\x1b[1A\x1b[2K" in shown
    finally:
        loop.remove_reader(screen)
        os.close(screen)
        os.close(terminal)


async def test_history_goes_on_past_an_empty_page_and_fails_if_cut_short():
    pages = {"0": ([{"id": 1}], 5), "5": ([], 9), "9": ([{"id": 10}, {"id": 11}], 11)}

    async def handle(request):
        if page := pages.get(request.query["after"]):
            return web.json_response({"events": page[0], "next": page[1]})
        return web.Response(status=503)

    async with RawTestServer(handle) as server:
        status, output, _ = await run("history", "--url", f"http://127.0.0.1:{server.port}")
    assert (status, output) == (1, '{"id":1}\n{"id":10}\n{"id":11}\n')
