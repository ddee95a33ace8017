"""Requests to an http source, and the shapes of its answers."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypeVar

import aiohttp
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from freshdex.domain import Listed
from freshdex.errors import SourceUnavailableError, TransientError, describe
from freshdex.settings import first_problem
from freshdex.sources.http.settings import HttpSettings
from freshdex.webclient import open_session, read_up_to, retry_after

_MAX_LISTING_BYTES = 128_000_000
_THROTTLED_TRIES = 20

Version = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)


ShapeT = TypeVar("ShapeT", bound=Shape)


class _Entry(Shape):
    id: str
    version: Version


class _Listing(Shape):
    documents: list[_Entry]
    next_page_token: str | None = None


class Answer(NamedTuple):
    path: str
    status: int
    body: bytes | None
    """None if it is over the limit."""
    clock: float
    """The source's own time, where it tells it."""

    def read(self, shape: type[ShapeT], failure: type[Exception] = SourceUnavailableError) -> ShapeT:
        if self.status != 200:
            raise failure(f"{self.path} answered {self.status}")
        if self.body is None:
            raise failure(f"{self.path} answered with too many bytes: use smaller pages")
        try:
            return shape.model_validate_json(self.body.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            raise failure(f"{self.path} answered in another shape: {first_problem(error)}") from error


class Page(NamedTuple):
    listed: list[Listed]
    clock: float


class Client:
    def __init__(self, settings: HttpSettings, pause: Callable[[float], Awaitable[None]]) -> None:
        self._settings = settings
        self._pause = pause

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return open_session(timeout=self._settings.timeout, bearer=self._settings.api_key)

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    async def get(self, path: str, query: Mapping[str, Any], limit: int = _MAX_LISTING_BYTES) -> Answer:
        """Raises for what concerns the whole source, and returns every other answer."""
        try:
            # A redirect is not followed: it may lead to a login page, or off the configured service.
            async with self._session.get(self._settings.url + path, params=query, allow_redirects=False) as response:
                body = await read_up_to(response, limit)
        except aiohttp.ClientConnectorError as error:
            raise SourceUnavailableError(f"cannot connect: {error.strerror}") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientError(f"{path} gave no whole answer: {describe(error)}") from error
        if (wait := retry_after(response) if response.status >= 400 else 0) or response.status == 429:
            raise TransientError(f"{path} answered {response.status}: throttled", retry_after=wait or 1.0)
        if response.status == 401:
            raise SourceUnavailableError(f"{path} answered 401: check api_key")
        date = parsedate_tz(response.headers.get("Date", ""))
        return Answer(path, response.status, body, mktime_tz(date) if date else time.time())

    async def pages(self, **query: str) -> AsyncIterator[Page]:
        tokens: set[str] = set()
        while True:
            answer = await self._get_patiently("/documents", query)
            listing = answer.read(_Listing)
            yield Page([Listed(entry.id, entry.version) for entry in listing.documents], answer.clock)
            if not (token := listing.next_page_token):
                return
            if token in tokens:
                raise SourceUnavailableError("/documents repeats a next_page_token, so its listing never ends")
            tokens.add(token)
            query["page_token"] = token

    async def _get_patiently(self, path: str, query: Mapping[str, str]) -> Answer:
        """A later page waits out a throttle, since a listing that started again might never end."""
        for _ in range(_THROTTLED_TRIES if "page_token" in query else 0):
            try:
                return await self.get(path, query)
            except TransientError as error:
                if not error.retry_after:
                    raise
                await self._pause(error.retry_after)
        return await self.get(path, query)
