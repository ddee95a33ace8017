"""Blob Storage events, in Event Grid's own schema or as CloudEvents."""

import re
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import unquote

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, TypeAdapter

from freshdex.errors import MalformedEventError
from freshdex.sources.objects.events.notices import Notice, expecting
from freshdex.sources.triggers import Event, Receipt

_SUBJECT = re.compile(r"/blobServices/default/containers/([^/]+)/blobs/(.+)", re.DOTALL)
_URL = re.compile(r"\w+://[^/]+/([^/]+)/(.+)", re.DOTALL)


class _Event(BaseModel):
    name: str = Field(validation_alias=AliasChoices("eventType", "type"))
    publisher: str = Field(validation_alias=AliasChoices("topic", "source"))
    subject: str = ""
    old_url: str = Field(default="", validation_alias=AliasPath("data", "sourceUrl"))


class _Validation(BaseModel):
    code: str = Field(validation_alias=AliasPath("data", "validationCode"))


_VALIDATION = TypeAdapter(tuple[_Validation])
_EVENTS: TypeAdapter[list[_Event]] = TypeAdapter(
    Annotated[list[_Event], BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)]
)


def answer_handshake(event: Event) -> Receipt | None:
    """Both are answered in place, so the URLs that they offer are never followed."""
    if event.method == "OPTIONS":
        origin = event.headers.get("WebHook-Request-Origin", "")
        if not re.fullmatch(r"[\w.-]+", origin, re.ASCII):
            raise MalformedEventError("WebHook-Request-Origin must name a host")
        return Receipt(headers={"WebHook-Allowed-Origin": origin, "WebHook-Allowed-Rate": "*", "Allow": "POST"})
    if event.headers.get("aeg-event-type") == "SubscriptionValidation":
        with expecting("a subscription validation"):
            return Receipt(answer={"validationResponse": _VALIDATION.validate_json(event.body)[0].code})
    return None


def read(body: bytes) -> list[Notice]:
    """A notice's bucket is `account/container`."""
    with expecting("an Event Grid event"):
        return [notice for event in _EVENTS.validate_json(body) for notice in _notices(event)]


def _notices(event: _Event) -> Iterator[Notice]:
    name = event.name.removeprefix("Microsoft.Storage.")
    account = event.publisher.rpartition("/")[2].lower()
    is_folder = name.startswith("Directory")
    if name.endswith("Renamed") and (old := _URL.fullmatch(event.old_url)):
        # Nothing promises that this URL is encoded, and a wrong guess costs one fetch.
        for key in dict.fromkeys([old[2], unquote(old[2])]):
            yield Notice(f"{account}/{old[1]}", key, True, is_folder)
    if name != "DirectoryCreated" and (new := _SUBJECT.fullmatch(event.subject)):
        yield Notice(f"{account}/{new[1]}", new[2], name.endswith("Deleted"), is_folder)
