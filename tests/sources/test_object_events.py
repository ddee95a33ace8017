"""What each vendor's event means, and who may send it with a token."""

import json
from urllib.parse import quote_plus

import pytest
from multidict import CIMultiDict

from freshdex.config import validate_config
from freshdex.errors import ConfigError, MalformedEventError, UnauthenticatedError
from freshdex.sources import Changes, Event, source_class

TABLES = {
    "s3": {"bucket": "docs"},
    "gcs": {"bucket": "docs"},
    "azure_blob": {"account": "acme", "container": "docs"},
}
AWKWARD = "kb/a b+c%20 漢字.md"
NOTHING = Changes([], [], [])


def source(kind, **keys):
    cls = source_class(kind)
    return cls(cls.settings_class(**TABLES[kind] | {"prefix": "kb/", "webhook_token": ["old", "new"]} | keys))


def event(body, headers=None, query=None, method="POST"):
    headers = {"authorization": "Bearer new"} if headers is None else headers
    return Event(
        method, CIMultiDict(headers), query or {}, body if isinstance(body, bytes) else json.dumps(body).encode()
    )


async def changes(kind, body):
    return (await source(kind).receive(event(body))).changes


def records(*entries, bucket="docs"):
    return {
        "Records": [
            {"eventName": name, "s3": {"bucket": {"name": bucket}, "object": {"key": quote_plus(key)}}}
            for name, key in entries
        ]
    }


def pushed(name, key, bucket="docs", **attributes):
    return {"message": {"attributes": {"eventType": name, "bucketId": bucket, "objectId": key, **attributes}}}


def grid(name, key, account="acme", container="docs", **data):
    return {
        "topic": f"/subscriptions/1/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/{account}",
        "subject": f"/blobServices/default/containers/{container}/blobs/{key}",
        "eventType": f"Microsoft.Storage.{name}",
        "data": data,
    }


def created(kind, key, bucket="docs"):
    return {
        "s3": records(("ObjectCreated:Put", key), bucket=bucket),
        "gcs": pushed("OBJECT_FINALIZE", key, bucket),
        "azure_blob": [grid("BlobCreated", key, container=bucket)],
    }[kind]


@pytest.mark.parametrize("kind", TABLES)
class TestEveryKind:
    @pytest.mark.parametrize(
        ("headers", "query"),
        [({"Authorization": "bearer old"}, {}), ({"x-freshdex-token": "new"}, {}), ({}, {"token": "new"})],
    )
    async def test_any_configured_token_is_taken_from_any_place(self, kind, headers, query):
        receipt = await source(kind).receive(event(created(kind, AWKWARD), headers, query))
        assert receipt.changes.touched == [AWKWARD]

    @pytest.mark.parametrize("value", ["", "Bearer ", "Bearer ne", "Bearer newer", "Basic new", "Bearer é\udcff"])
    async def test_a_wrong_token_is_refused_before_the_body_is_read(self, kind, value):
        with pytest.raises(UnauthenticatedError):
            await source(kind).receive(event(b"not JSON", {"Authorization": value}))

    async def test_without_a_secret_nobody_is_believed(self, kind):
        with pytest.raises(UnauthenticatedError, match="no webhook_token"):
            await source(kind, webhook_token=[]).receive(event(created(kind, "kb/a.md"), {}))

    @pytest.mark.parametrize(
        "body",
        [b"", b"{", b"\xff", b"7", b"{}", b"[7]", b"[" * 5000, b'{"Records": [{}]}', b'{"Type": "Notification"}'],
        ids=lambda body: repr(body[:20]),
    )
    async def test_a_malformed_body_is_named_as_such(self, kind, body):
        with pytest.raises(MalformedEventError):
            await changes(kind, body)

    @pytest.mark.parametrize("key", ["a.md", "kb2/a.md", "kb/a.exe", "kb/../a.md", "kb//a.md", "kb/a.md/", "kb/\0.md"])
    async def test_a_key_that_is_no_document_is_neither_hinted_nor_fetched(self, kind, key):
        assert await changes(kind, created(kind, key)) == NOTHING
        unopened = source(kind)
        unopened._store = None
        assert await unopened.fetch(key) is None

    async def test_another_buckets_event_is_ignored(self, kind):
        assert await changes(kind, created(kind, "kb/a.md", bucket="other")) == NOTHING

    @pytest.mark.parametrize("keys", [{"webhook_token": " "}, {"prefix": "/kb"}, {"prefix": "a/../"}])
    def test_a_setting_that_cannot_work_is_refused(self, kind, keys):
        with pytest.raises(ConfigError, match=next(iter(keys))):
            validate_config({"sources": {"files": {"kind": kind} | TABLES[kind] | keys}})


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("s3", {"access_key_id": "hush", "secret_access_key": "hush", "sqs": {"queue_url": "http://127.0.0.1/1/q"}}),
        ("s3", {"nats": {"url": "nats://hush@127.0.0.1", "subject": "s"}, "sns": {"topics": "arn:aws:sns:r:1:t"}}),
        ("gcs", {"pubsub": {"audience": "a", "service_account": "b"}, "service_account_file": "key.json"}),
        ("azure_blob", {"account_key": "hush", "sas_token": "hush"}),
    ],
)
def test_settings_travel_whole_and_show_no_secret(kind, keys):
    made = source(kind, webhook_token="hush", **keys)
    assert made.settings_class.model_validate_json(made.settings.model_dump_json()) == made.settings
    assert "hush" not in repr(made.settings) + made.root


def test_a_missing_extra_is_named_when_the_configuration_is_read(monkeypatch):
    monkeypatch.setattr("freshdex.sources.objects.settings.find_spec", lambda _: None)
    table = {"kind": "s3", "bucket": "docs"}
    validate_config({"sources": {"files": table}})
    with pytest.raises(ConfigError, match=r"sqs.*`aws` extra"):
        validate_config({"sources": {"files": table | {"sqs": {"queue_url": "http://127.0.0.1/1/q"}}}})


async def test_s3_removals_are_missing_and_the_last_record_of_a_key_counts():
    body = records(
        ("s3:ObjectRemoved:Delete", "kb/back.md"),
        ("ObjectCreated:Put", "kb/brief.md"),
        ("ObjectCreated:Copy", "kb/back.md"),
        ("s3:ObjectRemoved:DeleteMarkerCreated", "kb/brief.md"),
        ("LifecycleExpiration:Delete", "kb/old.md"),
    )
    assert await changes("s3", body) == Changes(["kb/back.md"], ["kb/brief.md", "kb/old.md"], [])


@pytest.mark.parametrize("body", [{"Event": "s3:TestEvent"}, records(("s3:ObjectAccessed:Get", "kb/a.md"))])
async def test_s3_events_that_change_nothing_hint_nothing(body):
    assert await changes("s3", body) == NOTHING


async def test_eventbridge_keys_are_tried_in_both_spellings():
    detail = {"bucket": {"name": "docs"}, "object": {"key": "kb/a+b.md"}}
    keys = ["kb/a+b.md", "kb/a b.md"]
    assert await changes("s3", {"detail-type": "Object Created", "detail": detail}) == Changes(keys, [], [])
    assert await changes("s3", {"detail-type": "Object Deleted", "detail": detail}) == Changes([], keys, [])


async def test_a_gcs_overwrite_is_no_removal():
    assert (await changes("gcs", pushed("OBJECT_DELETE", "kb/a.md"))).missing == ["kb/a.md"]
    overwritten = pushed("OBJECT_DELETE", "kb/a.md", overwrittenByGeneration="2")
    assert await changes("gcs", overwritten) == Changes(["kb/a.md"], [], [])


async def test_event_grid_validation_is_answered_only_with_the_token():
    body = [{"data": {"validationCode": "c0de", "validationUrl": "http://127.0.0.1:1/"}}]
    headers = {"Aeg-Event-Type": "SubscriptionValidation"}
    receipt = await source("azure_blob").receive(event(body, headers, {"token": "new"}))
    assert receipt.answer == {"validationResponse": "c0de"}
    with pytest.raises(UnauthenticatedError):
        await source("azure_blob").receive(event(body, headers))


async def test_the_cloudevents_handshake_is_answered_only_with_the_token():
    headers = {"WebHook-Request-Origin": "eventgrid.azure.net"}
    receipt = await source("azure_blob").receive(event(b"", headers, {"token": "new"}, "OPTIONS"))
    assert receipt.headers["WebHook-Allowed-Origin"] == "eventgrid.azure.net"
    with pytest.raises(UnauthenticatedError):
        await source("azure_blob").receive(event(b"", headers, {}, "OPTIONS"))


async def test_a_cloudevent_may_come_alone_or_in_a_batch():
    native = grid("BlobDeleted", "kb/a.md")
    cloud = {"specversion": "1.0", "source": native["topic"], "type": native["eventType"], "subject": native["subject"]}
    for body in (cloud, [cloud]):
        assert await changes("azure_blob", body) == Changes([], ["kb/a.md"], [])


@pytest.mark.parametrize(
    ("name", "key", "old", "expected"),
    [
        ("BlobRenamed", "kb/new.md", "kb/old.md", Changes(["kb/new.md"], ["kb/old.md"], [])),
        ("BlobRenamed", "trash/a.md", "kb/a%20b.md", Changes([], ["kb/a%20b.md", "kb/a b.md"], [])),
        ("DirectoryRenamed", "kb/new", "kb/old", Changes([], [], ["kb/old/"], gap=True)),
        ("DirectoryRenamed", "trash", "kb", Changes([], [], ["kb/"])),
        ("DirectoryRenamed", "x", "y", NOTHING),
        ("DirectoryDeleted", "kb/old", "", Changes([], [], ["kb/old/"])),
        ("DirectoryCreated", "kb/new", "", NOTHING),
    ],
)
async def test_event_grid_renames_and_directories(name, key, old, expected):
    body = [grid(name, key, sourceUrl=f"https://acme.dfs.core.windows.net/docs/{old}")]
    assert await changes("azure_blob", body) == expected


async def test_a_container_of_the_same_name_in_another_account_is_ignored():
    assert await changes("azure_blob", [grid("BlobCreated", "kb/a.md", account="other")]) == NOTHING
