"""Searches and webhooks through a release's Services, on kept connections. Nothing is sent twice."""

import asyncio
import secrets
from contextlib import asynccontextmanager

import aiohttp
import orjson

from tests.support.api import Api
from tests.support.cms import signed

KEY = "a key for tests"


class Search(Api):
    key = KEY

    def __init__(self, release):
        self._release = release

    @property
    def url(self):
        return self._release.url("query")


class Load:
    def __init__(self, release, cms, session):
        self._release = release
        self._cms = cms
        self._session = session
        self._is_over = False
        self.searches = 0
        self.hinted = []

    @classmethod
    @asynccontextmanager
    async def running(cls, release, cms):
        """Fails with the first request that does."""
        async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as senders:
            load = cls(release, cms, session)
            senders.create_task(load._repeat(load._search, 0.15))
            senders.create_task(load._repeat(load._add_document, 0.3))
            yield load
            load._is_over = True

    async def _repeat(self, send, pause):
        while not self._is_over:
            await send()
            await asyncio.sleep(pause)

    async def _search(self):
        body = orjson.dumps({"query": "refund window", "sources": ["handbook"]})
        answer = await self._post("query", "/v1/search", body, {"Authorization": f"Bearer {KEY}"})
        assert [result["doc_id"] for result in answer["results"]] == ["refunds.md"]
        self.searches += 1

    async def _add_document(self):
        """Each has one webhook, so that no later one makes up for its loss."""
        self._cms.put(doc_id := f"word{secrets.token_hex(6)}", doc_id)
        body = orjson.dumps({"ids": [doc_id]})
        await self._post("detector", "/v1/hooks/cms", body, signed(body))
        self.hinted.append(doc_id)

    async def _post(self, service, path, body, headers):
        async with self._session.post(self._release.url(service) + path, data=body, headers=headers) as response:
            assert response.status == 200, await response.text()
            return await response.json(content_type=None)
