"""Each connector, with one part of one reply or of its cursor replaced. It goes on, or fails with a named cause."""

import importlib
import itertools
from contextlib import suppress

import orjson
import pytest
from hypothesis import strategies as st

from freshdex.errors import FreshdexError
from freshdex.sources.remote import Api
from freshdex.testing.mirror import Mirror
from tests.limits.fuzzing import alterations, fuzz

POLLED = ("sharepoint", "google_drive", "confluence", "jira", "notion", "github")
STRANGER = "user:stranger@example.test"


class Wire:
    """Between a source and its fake server."""

    def __init__(self):
        self.origins = set()
        self.replies = 0
        self.damage = None
        """The number of a reply, and what to do to it. Once set, only known servers may be asked."""

    async def carry(self, send, api, method, url, *rest):
        assert self.damage is None or url.origin() in self.origins, f"a request to {url}"
        self.origins.add(url.origin())
        reply = await send(api, method, url, *rest)
        if reply.body and "json" in reply.headers.get("Content-Type", ""):
            self.replies += 1
            if self.damage and self.damage[0] == self.replies:
                return reply._replace(body=orjson.dumps(self.damage[1](orjson.loads(reply.body))))
        return reply


@pytest.fixture
def wire(monkeypatch):
    wire, send = Wire(), Api._send
    monkeypatch.setattr(Api, "_send", lambda *arguments: wire.carry(send, *arguments))
    monkeypatch.setattr("freshdex.sources.remote.api.backoff", lambda *_, **__: 0)
    return wire


@pytest.fixture
async def account(kind, tmp_path, wire):
    async with importlib.import_module(f"tests.vendors.{kind}.account").running(tmp_path) as account:
        await account.put("a.md", "A note on apples.")
        yield account


@pytest.fixture
async def visit(account, wire):
    """All that the services ask of a source. Yields it, and the number of replies that it takes."""
    edits = itertools.count()

    async def visit():
        mirror = Mirror(account.source)
        with suppress(FreshdexError):
            await mirror.start()
            await account.put("a.md", f"Note {next(edits)} on apples.")
            await mirror.poll()
            await mirror.check_permissions()
        return mirror

    await visit()
    wire.replies = 0
    assert (await visit()).holding("apples", account.reader)
    return visit, wire.replies


@pytest.mark.parametrize("kind", [*POLLED, "slack"])
@fuzz(40, number=st.integers(0, 2**16), alter=alterations())
async def test_a_damaged_reply_lets_no_stranger_in(visit, wire, number, alter):
    run, replies = visit
    wire.replies, wire.damage = 0, (number % replies + 1, alter)
    assert not (await run()).holding("apples", STRANGER)


@pytest.mark.parametrize("kind", POLLED)
@fuzz(40, alter=alterations())
async def test_a_damaged_cursor_is_followed_on_its_own_server_or_refused(account, wire, alter):
    feed = account.source.feed
    cursor = orjson.loads((await feed.read(None)).cursor)
    wire.damage = (0, None)
    with suppress(FreshdexError):
        assert (await feed.read(orjson.dumps(alter(cursor)).decode())).cursor
