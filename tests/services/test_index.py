"""The index's contract on Milvus Lite, and `lexical = false`. `tests/milvus` has the same on a server."""

import asyncio
import secrets
from contextlib import closing

import pytest
from pymilvus import MilvusException

from freshdex.config import Servers
from freshdex.errors import ConfigError, TransientError
from freshdex.index.contract import DIMENSIONS, BreachError, Contract
from freshdex.index.milvus import Index, Server
from freshdex.index.milvus.layout import Layout
from freshdex.registry import audit
from freshdex_reconciler import auditor
from tests.support.index import scratch_index
from tests.support.text import prose, sections
from tests.support.waiting import Gate, eventually


async def test_lite_keeps_the_contract(servers):
    async with scratch_index(servers) as index:
        await Contract(index, filler=20).check()


async def test_a_drop_holds_against_a_creation_that_comes_after_it(servers):
    server = Server(servers)
    index = Index(server, f"scratch_{secrets.token_hex(6)}", DIMENSIONS, lexical=True)
    index.drop()
    with pytest.raises(TransientError, match=index.name):
        await index.create()
    assert not await index.exists()
    await index.close()


@pytest.mark.parametrize(
    ("version", "refusal"),
    [
        ("v2.2.16", "too old"),
        ("v2.3.5-lite", "lexical = false"),
        ("v2.4.0", None),
        ("pkg/v2.10.1", None),
        ("Zilliz Cloud Vector Database(Compatible with Milvus 2.6)", None),
        ("master-20260504-bdde4d31", None),
    ],
)
def test_versions(version, refusal):
    if refusal:
        with pytest.raises(ConfigError, match=refusal):
            Layout.for_server(version, lexical=True)
    else:
        assert Layout.for_server(version, lexical=True) == Layout(is_lite=False, has_terms=True)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"milvus": "http://127.0.0.1:9", "milvus_certificate": "a", "milvus_key": "b"}, "need an https://"),
        ({"milvus": "https://127.0.0.1:9", "milvus_key": "b"}, "needs servers.milvus_certificate"),
    ],
)
def test_half_a_client_certificate_is_refused(keys, words):
    with pytest.raises(ConfigError, match=words):
        Server(Servers(**keys))


async def test_without_sparse_vectors_words_still_rank_and_switching_is_safe(new_stack):
    async def fields():
        return {field["name"] for field in (await stack.milvus("describe_collection"))["fields"]}

    stack = await new_stack(source={"watch": False}, lexical=False)
    # The stand-in's vectors know no stems, so only the words can put the refunds first.
    stack.write("refunds.md", "policy on refunded orders")
    stack.write("other.md", "pear")
    for number in range(12):
        stack.write(f"{number}.md", f"policy {number}")
    await stack.start()
    assert "terms" not in await fields()
    assert (await stack.search("policy refunds", "dense", limit=1))[0]["doc_id"] != "refunds.md"
    assert await stack.found("policy refunds", mode="hybrid", limit=1) == {"refunds.md"}
    status, problem = await stack.request("POST", "/v1/search", {"query": "policy", "mode": "lexical"})
    assert (status, "lexical = false" in problem["detail"]) == (400, True)

    collection, embedded = stack.runtime.generations.serving.collection, len(stack.embedder.texts)
    await stack.stop()
    stack.tables["lexical"] = True
    with pytest.raises(ConfigError, match=f"{collection} was made with lexical = false"):
        await stack.start("query")
    await asyncio.to_thread(Server(stack.config.servers).drop, collection)
    await stack.start()
    await stack.shows("refunds", "refunds.md")
    assert len(stack.embedder.texts) == embedded


async def test_a_writer_follows_the_fields_of_the_collection_and_not_its_own_setting(servers):
    async with scratch_index(servers) as with_terms:
        server = Server(servers)
        without = await Index.connect(server, with_terms.name, DIMENSIONS, lexical=False)
        contract = Contract(without, filler=0)
        await contract.write()
        with closing(server.client()) as client:
            (row,) = client.query(with_terms.name, "id > 0", ["terms"], limit=1)
        assert row["terms"]

        server.drop(with_terms.name)
        await (await Index.connect(server, with_terms.name, DIMENSIONS, lexical=False)).close()
        with pytest.raises(BreachError):
            await contract.write()
        await contract.write()
        await without.close()


async def test_a_surplus_that_no_audit_mends_is_audited_once(stack, monkeypatch):
    async def one_more(index):
        return await count(index) + 1

    count = Index.count
    monkeypatch.setattr(Index, "count", one_more)
    counts = Gate.around(monkeypatch, Index, "count", first_only=False)
    audits = Gate.around(monkeypatch, auditor.Auditor, "audit", first_only=False)
    counts.open()
    audits.open()
    monkeypatch.setattr(auditor, "_COUNT_EVERY", 0)
    await eventually(lambda: counts.arrivals >= 3)
    assert audits.arrivals == 1


async def test_a_search_says_so_while_a_lost_collection_is_being_refilled(stack):
    async def answer():
        return await stack.ok("POST", "/v1/search", {"query": "apple"})

    async def is_whole():
        return "degraded" not in await answer()

    await stack.put("a.md", sections(*(f"apple {prose(number)}" for number in range(20))))
    await stack.stop("reconciler", "worker")
    await stack.milvus("drop_collection")
    assert (await stack.request("POST", "/v1/search", {"query": "apple"}))[0] == 503
    await stack.start("worker")
    assert ((await answer())["results"], "being refilled" in (await answer())["degraded"]) == ([], True)
    await stack.start("reconciler")
    await eventually(is_whole)
    assert len((await answer())["results"]) == 10


@pytest.mark.parametrize("refusals", [0, 2])
async def test_rows_that_milvus_lite_drops_on_a_full_disk_are_written_again(stack, monkeypatch, refusals):
    real, refused = audit.note_missing, iter(range(refusals))

    async def note_missing(*arguments):
        if next(refused, None) is not None:
            raise TransientError("Postgres is not available: No space left on device")
        await real(*arguments)

    async def says_so():
        return "being refilled" in (await stack.ok("POST", "/v1/search", {"query": "apple"})).get("degraded", "")

    async def no_space(*_, **__):
        raise MilvusException(message="[Errno 28] No space left on device")

    await stack.put("a.md", "apple")
    await eventually(stack.milvus_is_exact)
    await stack.stop("reconciler")
    await stack.milvus("delete", filter="id >= 0")
    (index,) = stack.runtime.generations.indexes.values()
    monkeypatch.setattr(index._client, "flush", no_space)
    monkeypatch.setattr(audit, "note_missing", note_missing)
    with pytest.raises(TransientError):
        await index.flush()
    await eventually(says_so, timeout=10 if refusals else 0)
    await stack.start("reconciler")
    await eventually(stack.milvus_is_exact)
