"""Answers that no real server gives on demand, from a scripted one."""

import os

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from freshdex.errors import SourceUnavailableError, TransientError, UnreadableError
from freshdex.sources.objects import AzureBlobSettings, AzureBlobSource, S3Settings, S3Source
from freshdex.testing.conformance import listing


def error(status, code):
    return web.Response(status=status, text=f"<Error><Code>{code}</Code></Error>")


def page(*keys, more=False):
    rest = '<LastModified>2026-01-01T00:00:00Z</LastModified><ETag>"1"</ETag><Size>1</Size>'
    entries = "".join(f"<Contents><Key>{key}</Key>{rest}</Contents>" for key in keys)
    token = "<NextContinuationToken>next</NextContinuationToken>" if more else ""
    return web.Response(text=f"<ListBucketResult>{entries}{token}</ListBucketResult>")


class Script:
    first_page = later_page = object = staticmethod(page)
    requests = 0

    async def answer(self, request):
        self.requests += 1
        self.signature = request.headers.get("Authorization")
        if "list-type" not in request.query:
            return self.object()
        return self.later_page() if "continuation-token" in request.query else self.first_page()


@pytest.fixture
async def store():
    script = Script()
    async with RawTestServer(script.answer, host="127.0.0.1") as script.server:
        script.url = f"http://127.0.0.1:{script.server.port}"
        settings = S3Settings(bucket="docs", endpoint=script.url, access_key_id="test", secret_access_key="test")
        script.source = S3Source(settings)
        yield script


@pytest.mark.parametrize("status", [429, 503])
async def test_throttling_asks_for_a_pause_after_few_tries(store, status):
    store.object = store.first_page = lambda: error(status, "SlowDown")
    for call in (store.source.fetch("a.md"), listing(store.source)):
        with pytest.raises(TransientError, match="throttled") as raised:
            await call
        assert raised.value.retry_after > 0
    assert store.requests <= 6


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [(403, "AccessDenied", UnreadableError), (500, "InternalError", TransientError)],
)
async def test_one_objects_failure_is_not_the_sources(store, status, code, expected):
    store.object = lambda: error(status, code)
    with pytest.raises(expected, match=code) as raised:
        await store.source.fetch("a.md")
    assert type(raised.value) is expected


@pytest.mark.parametrize(("status", "code"), [(404, "NoSuchBucket"), (403, "InvalidAccessKeyId")])
async def test_the_sources_failure_is_no_absence(store, status, code):
    store.object = store.first_page = lambda: error(status, code)
    with pytest.raises(SourceUnavailableError, match=code):
        await store.source.fetch("a.md")


@pytest.mark.parametrize("answer", [lambda: error(500, "InternalError"), lambda: web.Response(text="<ListBucketRes")])
async def test_a_later_page_that_fails_fails_the_listing(store, answer):
    store.first_page, store.later_page = lambda: page("a.md", more=True), answer
    with pytest.raises(SourceUnavailableError):
        await listing(store.source)


@pytest.mark.parametrize("key", ["x//y.md", "x/../y.md", "x/./y.bin", "x\x7fy.md"])
async def test_a_key_that_obstore_cannot_hold_fails_the_listing_by_name(store, key):
    store.first_page, store.later_page = lambda: page("a.md", more=True), lambda: page(key, "z.md")
    with pytest.raises(SourceUnavailableError, match="Rename") as raised:
        await listing(store.source)
    assert key in str(raised.value)


async def test_a_leading_slash_is_lost_and_the_listing_goes_on(store):
    store.first_page, store.later_page = lambda: page("/z.md", more=True), lambda: page("a.md")
    assert (await listing(store.source)).keys() == {"z.md", "a.md"}


async def test_a_failure_does_not_show_the_signature(store):
    await store.server.close()
    settings = AzureBlobSettings(account="acme", container="docs", endpoint=store.url, sas_token="sv=1&sig=hush")
    with pytest.raises(SourceUnavailableError) as raised:
        await AzureBlobSource(settings).fetch("a.md")
    assert "hush" not in str(raised.value)


@pytest.fixture
def keyless(store, monkeypatch):
    """A source without keys of its own, on a machine that has none either."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    return S3Source(S3Settings(bucket="docs", endpoint=store.url))


async def test_credentials_come_from_the_environment_and_the_endpoint_does_not(store, keyless, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "FROMENV")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    async with RawTestServer((other := Script()).answer, host="127.0.0.1") as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.port}")
        await keyless.check()
    assert other.requests == 0
    assert "Credential=FROMENV/" in store.signature


async def test_credentials_come_from_a_profile(store, keyless, tmp_path, monkeypatch):
    (file := tmp_path / "config").write_text(
        "[profile docs]\naws_access_key_id = FROMFILE\naws_secret_access_key = test\nregion = eu-north-1\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(file))
    monkeypatch.setenv("AWS_PROFILE", "docs")
    await keyless.check()
    assert "Credential=FROMFILE/" in store.signature
    assert "/eu-north-1/" in store.signature


async def test_having_no_credentials_is_no_absence(store, keyless):
    with pytest.raises(SourceUnavailableError, match="no AWS credentials"):
        await keyless.fetch("a.md")
    assert store.requests == 0
