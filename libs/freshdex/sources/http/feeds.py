"""The two ways to poll an http source."""

import time
from datetime import UTC, datetime

from freshdex.domain import Listed
from freshdex.errors import CursorExpiredError
from freshdex.sources.http.client import Client, Shape, Version
from freshdex.sources.http.settings import HttpSettings
from freshdex.sources.triggers import FeedPage


class _Changes(Shape):
    ids: list[str] = []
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
        since = time.time() if cursor is None else float(cursor) - self._overlap
        listed: list[Listed] = []
        clocks = []
        async for page in self._client.pages(modified_since=rfc3339(since)):
            clocks.append(page.clock)
            if cursor is None:
                break
            listed += page.listed
        return FeedPage(str(clocks[0]), listed=listed)


def rfc3339(seconds: float) -> str:
    return f"{datetime.fromtimestamp(max(seconds, 0), UTC):%Y-%m-%dT%H:%M:%SZ}"
