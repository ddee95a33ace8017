"""Cloud Storage notifications, as Pub/Sub pushes them."""

from pydantic import AliasPath, BaseModel, Field

from freshdex.sources.objects.events.notices import Notice, expecting

_REMOVALS = ("OBJECT_DELETE", "OBJECT_ARCHIVE")


class _Attributes(BaseModel):
    eventType: str
    bucketId: str
    objectId: str
    overwrittenByGeneration: str | None = None


class _Push(BaseModel):
    attributes: _Attributes = Field(validation_alias=AliasPath("message", "attributes"))


def read(body: bytes) -> list[Notice]:
    with expecting("a Cloud Storage notification"):
        event = _Push.model_validate_json(body).attributes
    # An overwrite also reports the end of the old generation.
    return [Notice(event.bucketId, event.objectId, event.eventType in _REMOVALS and not event.overwrittenByGeneration)]
