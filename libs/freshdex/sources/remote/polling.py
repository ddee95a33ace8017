"""Polls an API that can list what was modified since a moment."""

import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import orjson
from pydantic import BaseModel, Field, RootModel, ValidationError

from freshdex.domain import Listed
from freshdex.errors import CursorExpiredError, SourceUnavailableError
from freshdex.sources.triggers import FeedPage

_Moment = Annotated[float, Field(ge=0, le=datetime(9999, 1, 1, tzinfo=UTC).timestamp())]
_Cursor = RootModel[tuple[_Moment, _Moment | None, str | None]]


class Modified(NamedTuple):
    listed: Sequence[Listed]
    clock: float
    next_token: str | None


class ModifiedSinceFeed:
    """Its cursor is the source's own clock, and each poll reaches back by `overlap` for late commits."""

    name = "modified_since"
    is_gap_free = False

    def __init__(
        self, page: Callable[[float, str | None], Awaitable[Modified]], poll_interval: float, overlap: float
    ) -> None:
        """`page` takes the moment, as `time.time()` counts, and a page's token."""
        self.poll_interval = poll_interval
        self._overlap = overlap
        self._page = page

    async def read(self, cursor: str | None) -> FeedPage:
        if cursor is None:
            return FeedPage(_cursor((await self._page(time.time(), None)).clock))
        clock, next_clock, token = read_cursor(cursor, _Cursor).root
        try:
            page = await self._page(clock - self._overlap, token)
        except SourceUnavailableError:
            if token is None:
                raise
            raise CursorExpiredError("a later page of the modified documents failed") from None
        next_clock = next_clock or page.clock
        if page.next_token:
            return FeedPage(_cursor(clock, next_clock, page.next_token), listed=page.listed, has_more=True)
        return FeedPage(_cursor(next_clock), listed=page.listed)


def _cursor(clock: float, next_clock: float | None = None, page_token: str | None = None) -> str:
    return orjson.dumps([clock, next_clock, page_token]).decode()


def read_cursor[ShapeT: BaseModel](cursor: str, shape: type[ShapeT]) -> ShapeT:
    try:
        return shape.model_validate_json(cursor)
    except ValidationError:
        raise CursorExpiredError("the cursor is in another shape") from None


def rfc3339(seconds: float) -> str:
    return f"{datetime.fromtimestamp(max(seconds, 0), UTC):%Y-%m-%dT%H:%M:%SZ}"
