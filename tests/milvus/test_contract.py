"""The index's contract on a server, and at sizes that the main suite has no time for."""

import asyncio

import pytest

from freshdex.errors import ConfigError
from freshdex.index import filters
from freshdex.index.contract import BreachError, Contract
from freshdex.index.milvus import MAX_CANDIDATES
from tests.milvus.standalone import as_root
from tests.support.index import scratch_index

MANY = MAX_CANDIDATES + 1000


async def test_a_server_keeps_it_in_growing_and_in_indexed_segments(milvus, milvus_keys):
    def seal():
        with as_root(milvus_keys) as root:
            root.flush(index.name)
            root.release_collection(index.name)
            return root.describe_index(index.name, "vector")

    def is_built():
        with as_root(milvus_keys) as root:
            return root.describe_index(index.name, "vector")["indexed_rows"] >= MANY

    async with scratch_index(milvus, lexical=False) as index:
        contract = Contract(index, filler=MANY)
        await contract.write()
        await contract.read(least_recall=0.5)  # a large growing segment has a coarse index, which no search can tune
        assert (await asyncio.to_thread(seal))["index_type"] == "HNSW"
        while not await asyncio.to_thread(is_built):
            await asyncio.sleep(0.5)
        await index.count()  # it loads a collection that was released
        await contract.read()
        await contract.delete()


async def test_lite_keeps_it_without_sparse_vectors(servers):
    async with scratch_index(servers, lexical=False) as index:
        await Contract(index).check()


async def test_lite_lists_more_than_a_page(servers):
    async with scratch_index(servers) as index:
        contract = Contract(index, filler=9000)
        await contract.write()
        await contract.delete()


async def test_a_server_without_sparse_vectors_names_the_remedy(milvus):
    with pytest.raises(ConfigError, match=r"2\.3\.5.* has no sparse vectors.*lexical = false"):
        async with scratch_index(milvus, lexical=True):
            pass


async def test_the_contract_notices_a_breach(servers, monkeypatch):
    async with scratch_index(servers) as index:
        contract = Contract(index, filler=0)
        await contract.write()
        monkeypatch.setattr(filters, "search_filter", lambda *_, **__: "")
        with pytest.raises(BreachError, match=r"filter.* too many"):
            await contract.read()
        monkeypatch.setattr(index, "delete", lambda _ids: asyncio.sleep(0))
        with pytest.raises(BreachError, match="a search still finds it"):
            await contract.delete()
