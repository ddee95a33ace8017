"""The two ways to poll an http source."""

import time
from datetime import UTC, datetime

import orjson

from freshdex.errors import CursorExpiredError, SourceUnavailableError
from freshdex.sources.http.client import Client, Shape, Version
from freshdex.sources.http.settings import HttpSettings
from freshdex.sources.triggers import FeedPage


class _Changes(Shape):
    ids: list[str]
    cursor: Version
    has_more: bool = False


class DeltaFeed:
    name = "delta"
    is_gap_free = True

    def __init__(self, settings: HttpSettings, client: Client) -> None:
        self.poll_interval = settings.poll_interval
        self._client = client

    async def read(self, cursor: str | None) -> FeedPage:
        answer = await self._client.get("/changes", {} if cursor is None else {"cursor": cursor})
        if answer.status == 410 and cursor is not None:
            raise CursorExpiredError("/changes answered 410")
        changes = answer.read(_Changes)
        return FeedPage(changes.cursor, ids=changes.ids, has_more=changes.has_more)


class ModifiedSinceFeed:
    """Its cursor is the source's own clock, and each poll reaches back by `overlap` for late commits."""

    name = "modified_since"
    is_gap_free = False

    def __init__(self, settings: HttpSettings, client: Client) -> None:
        self.poll_interval = settings.poll_interval
        self._overlap = settings.overlap
        self._client = client

    async def read(self, cursor: str | None) -> FeedPage:
        if cursor is None:
            return FeedPage(_cursor((await self._client.page(modified_since=rfc3339(time.time()))).clock))
        clock, next_clock, token = orjson.loads(cursor)
        try:
            page = await self._client.page(modified_since=rfc3339(clock - self._overlap), page_token=token)
        except SourceUnavailableError:
            if token is None:
                raise
            raise CursorExpiredError("a later page of /documents failed") from None
        next_clock = next_clock or page.clock
        if page.next_token:
            return FeedPage(_cursor(clock, next_clock, page.next_token), listed=page.listed, has_more=True)
        return FeedPage(_cursor(next_clock), listed=page.listed)


def _cursor(clock: float, next_clock: float | None = None, page_token: str | None = None) -> str:
    return orjson.dumps([clock, next_clock, page_token]).decode()


def rfc3339(seconds: float) -> str:
    return f"{datetime.fromtimestamp(max(seconds, 0), UTC):%Y-%m-%dT%H:%M:%SZ}"
