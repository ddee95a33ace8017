"""The events of S3 and MinIO: bare, inside an SNS message, or as EventBridge words them."""

from typing import Any
from urllib.parse import unquote_plus

from pydantic import AliasPath, BaseModel, Field, TypeAdapter

from freshdex.sources.objects.events.notices import Notice, expecting

_REMOVALS = ("ObjectRemoved:", "LifecycleExpiration:")
_READS = ("ObjectAccessed:",)
"""A fetch raises one, so acting on them would never end."""
_OBJECT = TypeAdapter(dict[str, Any])


class _Record(BaseModel):
    name: str = Field(validation_alias="eventName")
    bucket: str = Field(validation_alias=AliasPath("s3", "bucket", "name"))
    key: str = Field(default="", validation_alias=AliasPath("s3", "object", "key"))


class _Records(BaseModel):
    records: list[_Record] = Field(validation_alias="Records")


class _Bridged(BaseModel):
    name: str = Field(validation_alias="detail-type")
    bucket: str = Field(validation_alias=AliasPath("detail", "bucket", "name"))
    key: str = Field(validation_alias=AliasPath("detail", "object", "key"))


def read(body: bytes | str) -> list[Notice]:
    with expecting("an S3 event"):
        event = _OBJECT.validate_json(body)
        if event.get("Type") == "Notification":
            event = _OBJECT.validate_json(event.get("Message", ""))
        if event.get("Event") == "s3:TestEvent":
            return []
        if "detail-type" in event:
            bridged = _Bridged.model_validate(event)
            # Senders disagree on whether this key is encoded, and a wrong guess costs one fetch.
            keys = dict.fromkeys([bridged.key, unquote_plus(bridged.key)])
            return [Notice(bridged.bucket, key, bridged.name == "Object Deleted") for key in keys]
        return [
            Notice(record.bucket, unquote_plus(record.key), name.startswith(_REMOVALS))
            for record in _Records.model_validate(event).records
            if not (name := record.name.removeprefix("s3:")).startswith(_READS)
        ]
