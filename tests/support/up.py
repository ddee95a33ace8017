"""`freshdex up` on one http source, `docs`, whose system and embedder the test controls."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
import orjson
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from freshdex.testing.embedder import HashingEmbedder
from tests.support.cms import SECRET, Cms, signed
from tests.support.command import Command
from tests.support.toml import write_config
from tests.support.waiting import eventually


@dataclass
class Up:
    api: Command
    cms: Cms
    embedder: HashingEmbedder

    @classmethod
    @asynccontextmanager
    async def running(cls, folder, cms, embedder, tables=None, env=None):
        source = {"kind": "http", "url": cms.url, "webhook_secret": SECRET, "readers": ["everyone"]}
        only_on_request = {"sweep_interval": "1h", "event_delay": 0, "read_lag": 0}
        write_config(folder, {"embedder": embedder.settings, "sources.docs": source | only_on_request} | (tables or {}))
        async with Command.running("up", cwd=folder, env=env) as command:
            await eventually(command.is_ready, timeout=80)
            yield cls(command, cms, embedder)

    async def hook(self, *ids, headers=None):
        body, url = orjson.dumps({"ids": ids}), URL(self.api.url)
        url = url.with_port(url.port + 1) / "v1/hooks/docs"
        async with aiohttp.request("POST", url, data=body, headers=signed(body) | (headers or {})) as response:
            return response.status

    async def edit(self, doc_id, text, **fields):
        self.cms.put(doc_id, text, **fields)
        assert await self.hook(doc_id) == 200
        await self.api.idle()


async def scrape(url, key=None, **headers):
    """The status and the text."""
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    async with aiohttp.request("GET", url + "/metrics", headers=headers) as response:
        return response.status, await response.text()


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def services_up(text):
    return {one.labels["service"] for one in samples(text) if one.name == "freshdex_service_up" and one.value}
