"""Lists and fetches an http source's documents, and reads its webhooks."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Base64Bytes, ValidationError, WrapValidator
from standardwebhooks.webhooks import Webhook, WebhookVerificationError
from yarl import URL

from freshdex.content.parsed import MARKDOWN
from freshdex.domain import Listed, Membership
from freshdex.errors import (
    MalformedEventError,
    ReadersUnknownError,
    SourceUnavailableError,
    TooLargeError,
    TransientError,
    UnauthenticatedError,
    UnreadableError,
    refuse_oversize,
)
from freshdex.settings import Principal, first_problem
from freshdex.sources.base import Document, Source
from freshdex.sources.http.client import Client, Page, Shape, Version
from freshdex.sources.http.feeds import DeltaFeed, ModifiedSinceFeed, rfc3339
from freshdex.sources.http.settings import HttpSettings
from freshdex.sources.triggers import Changes, Event, Receipt

_JSON_BYTES_PER_BYTE = 6
_THROTTLED_TRIES = 20
_ROOM_FOR_FIELDS = 1_000_000


def _time_or_none(value: Any, validate: Any) -> datetime | None:
    """A date is only shown, so one that cannot be read does not cost the document."""
    with suppress(ValidationError, OverflowError):
        if isinstance(moment := validate(value), datetime):
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    return None


class _Document(Shape):
    id: str
    version: Version
    text: str | None = None
    content_base64: Base64Bytes | None = None
    media_type: str | None = None
    title: str | None = None
    url: Version | None = None
    modified_at: Annotated[datetime | None, WrapValidator(_time_or_none)] = None
    metadata: dict[str, Any] | None = None
    readers: list[Principal] | None = None


class _Group(Shape):
    id: Principal
    members: list[Principal]


class _Groups(Shape):
    groups: list[_Group]
    next_page_token: str | None = None


class _Message(Shape):
    ids: list[str]


class HttpSource(Source[HttpSettings]):
    settings_class = HttpSettings

    def __init__(self, settings: HttpSettings) -> None:
        super().__init__(settings)
        self._client = Client(settings)
        self._verifiers = list(map(Webhook, settings.webhook_secret))
        if settings.groups:
            self.memberships = self._memberships
        if settings.feed == "delta":
            self.feed = DeltaFeed(settings, self._client)
        elif settings.feed == "modified_since":
            self.feed = ModifiedSinceFeed(settings, self._client)

    @property
    def root(self) -> str:
        return str(URL(self.settings.url).with_user(None))

    @property
    def is_pushed(self) -> bool:
        return bool(self._verifiers)

    async def check(self) -> None:
        await self._client.page(modified_since=rfc3339(time.time()))

    async def list(self) -> AsyncIterator[Sequence[Listed]]:
        yield (page := await self._client.page()).listed
        tokens: set[str] = set()
        while token := page.next_token:
            if token in tokens:
                raise SourceUnavailableError("/documents repeats a next_page_token, so its listing never ends")
            tokens.add(token)
            yield (page := await self._later_page(token)).listed

    async def fetch(self, doc_id: str) -> Document | None:
        max_size = self.settings.max_size
        answer = await self._client.get("/document", {"id": doc_id}, max_size * _JSON_BYTES_PER_BYTE + _ROOM_FOR_FIELDS)
        if answer.status in (404, 410):
            return None
        if answer.status >= 500 or answer.status == 408:
            raise TransientError(f"/document answered {answer.status}")
        if answer.status == 200 and answer.body is None:
            raise TooLargeError(f"it is far over max_size ({max_size:,})")
        failure = (
            ReadersUnknownError if answer.status == 200 and b'"readers"' in (answer.body or b"") else UnreadableError
        )
        found = answer.read(_Document, failure)
        if found.id != doc_id:
            raise UnreadableError("/document answered with another id")
        if not found.model_fields_set & {"text", "content_base64"}:
            raise failure("/document answered with neither text nor content_base64")
        content = (found.text or "").encode() if found.content_base64 is None else found.content_base64
        refuse_oversize(len(content), max_size, found.version)
        return Document(
            version=found.version,
            content=content,
            media_type=(found.media_type or MARKDOWN).partition(";")[0].strip().lower(),
            title=found.title,
            url=found.url,
            modified_at=found.modified_at,
            metadata=found.metadata or {},
            # A null is more likely a failed look-up than a wish to show the document to the source's readers.
            readers=found.readers or [] if "readers" in found.model_fields_set else None,
        )

    async def receive(self, event: Event) -> Receipt:
        self._verify(event)
        try:
            return Receipt(Changes(_Message.model_validate_json(event.body).ids))
        except ValidationError as error:
            raise MalformedEventError(first_problem(error)) from error

    async def close(self) -> None:
        await self._client.close()

    async def _memberships(self) -> AsyncIterator[Sequence[Membership]]:
        query: dict[str, str] = {}
        tokens: set[str] = set()
        while True:
            page = (await self._client.get("/groups", query)).read(_Groups)
            yield [Membership(group.id, member) for group in page.groups for member in group.members]
            if not (token := page.next_page_token):
                return
            if token in tokens:
                raise SourceUnavailableError("/groups repeats a next_page_token, so its listing never ends")
            tokens.add(token)
            query = {"page_token": token}

    async def _later_page(self, token: str) -> Page:
        """Waits out a throttle, since a listing that started again might never end."""
        for _ in range(_THROTTLED_TRIES):
            try:
                return await self._client.page(page_token=token)
            except TransientError as error:
                if not error.retry_after:
                    raise
                await self.pause(error.retry_after)
        return await self._client.page(page_token=token)

    def _verify(self, event: Event) -> None:
        """Any configured secret will do, so that one can be replaced without a gap."""
        problem = "this source has no webhook_secret"
        headers = {
            name: event.headers.get(name, "") for name in ("webhook-id", "webhook-timestamp", "webhook-signature")
        }
        for verifier in self._verifiers:
            try:
                verifier.verify(event.body, headers, json_parse=False)
                return
            except (WebhookVerificationError, ValueError) as error:
                problem = f"the webhook is not signed as it must be: {error}"
        raise UnauthenticatedError(problem)
