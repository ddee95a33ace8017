import base64

import pytest
from aiohttp import web

from freshdex.errors import SourceUnavailableError, UnreadableError
from freshdex.sources.http import HttpSettings, HttpSource
from freshdex.testing.conformance import SourceConformance, listing


class Subject:
    def __init__(self, cms):
        self.cms = cms
        self.source = HttpSource(HttpSettings(url=cms.url))

    async def put(self, name, text):
        self.cms.put(name, text)
        return name

    async def delete(self, doc_id):
        self.cms.delete(doc_id)

    async def cut_off(self):
        self.cms.intercept = lambda *_: 401


@pytest.fixture
async def subject(cms):
    yield (made := Subject(cms))
    await made.source.close()


class TestHttp(SourceConformance):
    pass


async def test_optional_fields_and_encoded_content(subject, cms):
    content = base64.b64encode("café".encode("utf-16")).decode()
    cms.put("a", None, content_base64=content, media_type="Text/Plain; charset=utf-16", modified_at="last week")
    document = await subject.source.fetch("a")
    assert (document.content.decode("utf-16"), document.media_type, document.modified_at) == (
        "café",
        "text/plain",
        None,
    )


@pytest.mark.parametrize(("fields", "readers"), [({}, None), ({"readers": None}, []), ({"readers": ["a"]}, ["a"])])
async def test_readers_that_are_null_mean_nobody(subject, cms, fields, readers):
    cms.put("a", "text", **fields)
    assert (await subject.source.fetch("a")).readers == readers


@pytest.mark.parametrize(
    "answer",
    [
        dict,
        lambda: {"documents": [{"id": "a"}]},
        lambda: {"documents": [], "next_page_token": "again"},
        lambda: web.Response(text="<html>Sign in</html>"),
        lambda: web.Response(status=302, headers={"Location": "/changes"}),
    ],
)
async def test_a_listing_in_another_shape_proves_nothing(subject, cms, answer):
    cms.intercept = lambda *_: answer()
    with pytest.raises(SourceUnavailableError):
        await listing(subject.source)
    assert not cms.calls("changes")


@pytest.mark.parametrize("answer", [403, {"id": "other", "version": "1", "text": "x"}, {"id": "a", "version": "1"}])
async def test_a_document_that_cannot_be_read_is_not_gone(subject, cms, answer):
    cms.intercept = lambda *_: answer
    with pytest.raises(UnreadableError):
        await subject.source.fetch("a")
