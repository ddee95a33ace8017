"""Requests to an http source, and the shapes of its answers."""

import time
from collections.abc import Mapping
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
    next_token: str | None


class Client:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings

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

    async def page(self, *, modified_since: str | None = None, page_token: str | None = None) -> Page:
        query = {"modified_since": modified_since, "page_token": page_token}
        answer = await self.get("/documents", {name: value for name, value in query.items() if value})
        listing = answer.read(_Listing)
        listed = [Listed(entry.id, entry.version) for entry in listing.documents]
        return Page(listed, answer.clock, listing.next_page_token or None)
