import asyncio
from contextlib import closing

import numpy as np
import pytest
from aiohttp import web
from pymilvus import MilvusClient

from freshdex import content
from freshdex.errors import ConfigError
from freshdex.registry import generations, publications
from freshdex.testing.embedder import HashingEmbedder
from freshdex_query.gate import Score
from freshdex_worker import read
from tests.support.text import prose, sections
from tests.support.waiting import Gate, eventually

DOCUMENTS = 24


@pytest.fixture
async def other():
    async with HashingEmbedder.running(dimensions=320) as embedder:
        yield embedder


@pytest.fixture
async def stack(on_cms, cms, other, monkeypatch, tmp_path):
    monkeypatch.setattr("freshdex_query.gate._PROBES", 24)
    for number in range(DOCUMENTS):
        cms.put(str(number), sections(f"apple {prose(number)}", prose((number, 2))))
    pipelines = {"v2": {"embedder": other.settings | {"model": "other"}}, "small": {"chunking": {"max_tokens": 70}}}
    return await on_cms(
        {"pipelines": pipelines, "sources": {"empty": {"kind": "folder", "path": str(tmp_path)}}}, read_lag=0
    )


async def serving(stack):
    return (await stack.ok("POST", "/v1/search", {"query": "apple", "mode": "dense"}))["generation"]


async def refusal(stack, action, body=None):
    status, answer = await stack.request("POST", f"/v1/reindex/{action}", body)
    assert status in (404, 409), answer
    return answer["detail"]


def collections(stack):
    with closing(MilvusClient(stack.config.servers.milvus, dedicated=True)) as client:
        alias = stack.runtime.generations.serving.alias
        return client.describe_alias(alias)["collection_name"], {n for n in client.list_collections() if alias in n}


async def fail(_texts):
    return web.Response(status=500)


async def test_a_model_of_another_dimension_is_built_promoted_rolled_back_and_retired(stack, cms, other):
    fetches, embedded, first = len(cms.fetches()), len(stack.embedder.texts), stack.runtime.generations.serving
    dry = await stack.reindex("start", pipeline="v2", dry_run=True)
    assert (dry["generation"], len(await stack.generations()), other.texts) == (None, 1, [])

    cost = (await stack.build("v2"))["cost"]
    assert cost == dry["cost"]
    assert (cost["documents"], cost["documents_to_read"], cost["chunks"]) == (DOCUMENTS, 0, len(other.texts))
    assert cost["tokens_to_embed"] == sum(-(-len(text) // 4) + 2 for text in other.texts)
    assert (len(cms.fetches()), len(stack.embedder.texts)) == (fetches, embedded)
    assert len(await stack.found("apple", generation="v2")) == DOCUMENTS
    assert await serving(stack) == "default"

    promotion = await stack.reindex("promote")
    assert (promotion["promoted"], promotion["gate"]["basis"], await serving(stack)) == (True, "probes", "v2")
    second = stack.runtime.generations.serving
    assert collections(stack) == (second.collection, {first.collection, second.collection})

    cms.put("0", "banana")
    cms.delete("1")
    cms.put("2", "apple", readers=["ana"])
    await stack.hint("0", "1", "2")
    assert len(cms.fetches()) == fetches + 4  # a delete takes two
    assert await stack.reindex("rollback") == {"serving": "default", "previous": "v2"}
    assert await stack.found("banana") == {"0"}
    assert await stack.found("apple") == set(map(str, range(3, DOCUMENTS)))
    assert collections(stack)[0] == first.collection

    assert (await stack.reindex("promote"))["promoted"]
    assert await stack.reindex("retire") == {"retired": "default"}
    assert collections(stack) == (second.collection, {second.collection})
    assert await stack.sql("SELECT array_agg(DISTINCT model) FROM vectors") == ["openai:other"]
    assert "no earlier generation" in await refusal(stack, "rollback")
    events = (await stack.ok("GET", "/v1/history", params={"kind": ["promote", "retire"]}))["events"]
    assert [event["summary"].partition(" by")[0] for event in events] == [*["Promoted v2"] * 2, "Retired default"]

    await stack.stop()
    moved = stack.tables.pop("pipelines")["v2"]
    with pytest.raises(ConfigError, match=r"put \[pipelines.v2\] back"):
        await stack.start("query")
    stack.tables |= moved
    assert await serving(await stack.start()) == "v2"


async def test_another_chunking_reuses_the_vectors_that_still_fit(stack, cms):
    cms.put("long", " ".join(prose(number) for number in range(100, 103)))
    await stack.hint("long")
    before = list(stack.embedder.texts)
    cost = (await stack.build("small"))["cost"]
    added = stack.embedder.texts[len(before) :]
    assert added
    assert not set(added) & set(before)
    assert 0 < cost["tokens_to_embed"] < cost["tokens"]

    await stack.reindex("retire")
    assert await stack.sql("SELECT count(*) FROM vectors") == len(before)
    assert await stack.sql("SELECT count(DISTINCT generation) FROM chunks") == 1


async def test_a_random_embedder_is_refused_though_words_would_hide_it(stack, other):
    chance = np.random.default_rng(1)

    async def noise(texts):
        return web.json_response({"data": [{"embedding": chance.normal(size=320).tolist()} for _ in texts]})

    other.intercept = noise
    await stack.build("v2")
    golden = [{"question": prose(number, 1), "doc_ids": [str(number)]} for number in range(DOCUMENTS)]
    for questions in (None, golden):
        answer = await stack.reindex("promote", questions=questions)
        assert (answer["promoted"], await serving(stack)) == (False, "default")
        assert not any(score["passed"] for score in answer["gate"]["scores"] if score["mode"] == "dense")
        assert answer["gate"]["regressions"]
    assert (await stack.generations())["v2"]["gate"]["passed"] is False
    assert "no earlier generation" in await refusal(stack, "rollback")
    mistyped = [{"question": "apple", "doc_ids": ["0.md"]}]
    assert "name no document that is served, such as '0.md'" in await refusal(stack, "promote", {"questions": mistyped})

    stack.embedder.intercept = fail
    assert not (await stack.reindex("promote"))["promoted"]


async def test_a_dead_embedder_can_be_replaced(stack):
    await stack.build("v2")
    stack.embedder.intercept = fail
    answer = await stack.reindex("promote")
    assert answer["promoted"]
    assert "The embedder of default is down" in answer["gate"]["notes"][1]


async def test_a_failing_new_embedder_delays_no_edit_and_is_named_as_the_blocker(stack, cms, other):
    hanging = Gate()
    other.intercept = hanging.hold
    await stack.reindex("start", pipeline="v2")
    await hanging.reached()
    cms.put("0", "banana")
    await stack.hint("0")
    assert (await stack.found("banana"), (await stack.status())["pending"]) == ({"0"}, 0)
    assert "is being built" in await refusal(stack, "start", {"pipeline": "small"})

    await stack.crash("worker", "reconciler")
    other.intercept = fail
    await stack.sql("UPDATE publications SET lease = NULL")
    await stack.sql("DELETE FROM embedding_claims")
    await stack.start("worker", "reconciler")
    await eventually(lambda: stack.sql("SELECT count(reason) = $1 FROM publications", DOCUMENTS))
    assert f"lacks {DOCUMENTS} documents of docs ('0': the embedder answered 500" in await refusal(stack, "promote")
    assert "answered 500" in (await stack.generations())["v2"]["problem"]
    assert (await stack.status())["retrying"] == 0

    other.intercept = None
    await stack.built()
    assert await stack.found("banana", generation="v2") == {"0"}
    hanging.open()


async def test_a_swap_waits_for_an_edit_that_only_the_old_generation_shows(stack, cms, other, monkeypatch):
    await stack.build("v2")
    swap = Gate.around(monkeypatch, generations, "swap")
    promoting = asyncio.ensure_future(stack.reindex("promote"))
    await swap.reached()
    slow = Gate()
    other.intercept = slow.hold
    cms.put("0", "banana")
    await stack.hint("0")
    swap.open()
    await asyncio.sleep(0.3)
    assert (promoting.done(), await stack.found("banana")) == (False, {"0"})
    slow.open()
    assert (await promoting)["promoted"]
    assert await stack.found("banana") == {"0"}


async def test_a_swap_announces_what_only_the_new_generation_shows(stack, cms):
    await stack.build("v2")
    stack.embedder.intercept = lambda texts: fail(texts) if texts == ["banana"] else asyncio.sleep(0)
    cms.put("new", "banana")
    await stack.hint("new", wait=False)
    await eventually(lambda: stack.found("banana", generation="v2"))
    assert not await stack.sql("SELECT count(*) FROM changes WHERE doc_id = 'new'")
    await stack.reindex("promote", questions=[{"question": prose(5), "doc_ids": ["5"]}])
    assert await stack.sql("SELECT count(*) FROM changes WHERE doc_id = 'new'") == 1
    assert not await stack.sql("SELECT count(*) FROM history WHERE kind = 'added' AND searchable_at IS NULL")

    cms.put("0", "banana")
    await stack.hint("0")
    await eventually(lambda: stack.sql("SELECT count(reason) = 2 FROM publications"))
    assert "default is not ready: it lacks 2 documents" in await refusal(stack, "rollback")


async def test_a_replica_that_has_not_heard_of_a_swap_answers_from_the_new_generation(stack, monkeypatch):
    await stack.build("v2")
    monkeypatch.setattr("freshdex.runtime.follower._LOOK_EVERY", 3600)
    await stack.start("query2")
    await stack.reindex("promote")
    stack.url = f"http://127.0.0.1:{stack.running['query2'].port}"
    assert stack.running["query2"].started[0].generations.serving.name == "default"
    assert await serving(stack) == "v2"


async def test_a_replica_without_the_pipeline_blocks_the_swap(stack):
    await stack.build("v2")
    del stack.tables["pipelines"]
    await stack.start("query2")
    await eventually(lambda: stack.sql("SELECT max(problem) FROM generations"))
    assert "put [pipelines.v2] back" in await refusal(stack, "promote")


async def test_only_a_newer_parser_reads_the_source_again_and_the_old_generation_is_left_alone(stack, cms, monkeypatch):
    assert "built by this very pipeline" in await refusal(stack, "start", {"pipeline": "default"})
    monkeypatch.setattr(content, "PARSER_VERSION", content.PARSER_VERSION + 1)
    fetches, changes = len(cms.fetches()), await stack.sql("SELECT count(*) FROM changes")
    build = await stack.build("default")
    assert (build["generation"], build["cost"]["documents_to_read"]) == ("default-2", DOCUMENTS)
    assert len(cms.fetches()) == fetches + DOCUMENTS
    assert await stack.sql("SELECT count(*) FROM changes") == changes
    assert (await stack.reindex("promote"))["promoted"]
    assert len(await stack.found("apple")) == DOCUMENTS


async def test_what_a_newer_parser_refuses_is_still_served_and_blocks_the_swap(stack, monkeypatch):
    parse = read.parse
    monkeypatch.setattr(content, "PARSER_VERSION", content.PARSER_VERSION + 1)
    monkeypatch.setattr(read, "parse", lambda text, kind: parse(b"" if prose(3).encode() in text else text, kind))
    await stack.build("default")
    assert len(await stack.found("apple")) == DOCUMENTS
    assert "lacks 1 document of docs ('3': the new parser has not read it" in await refusal(stack, "promote")
    await stack.ok("POST", "/v1/sources/docs/block", {"id": "3"})
    assert (await stack.reindex("promote"))["promoted"]


async def test_a_gate_with_nothing_to_compare_does_not_pass(stack):
    await stack.build("v2")
    await stack.sql("UPDATE documents SET withheld_at = now()")
    assert "cannot be compared" in await refusal(stack, "promote")


async def test_a_build_that_is_abandoned_in_mid_flight_leaves_nothing(stack, monkeypatch):
    flip = Gate.around(monkeypatch, publications, "flip")
    await stack.reindex("start", pipeline="v2")
    await flip.reached()
    assert await stack.reindex("retire") == {"retired": "v2"}
    assert len(collections(stack)[1]) == 1
    assert await stack.sql(
        "SELECT ((SELECT count(DISTINCT generation) FROM chunks), count(DISTINCT model)) FROM vectors"
    ) == (
        1,
        1,
    )
    assert (await stack.request("POST", "/v1/search", {"query": "apple", "generation": "v2"}))[0] == 400
    assert (await stack.build("v2"))["generation"] == "v2"


async def test_a_retained_generation_is_retired_when_its_time_is_up(stack):
    await stack.build("v2")
    await stack.reindex("promote")
    assert await stack.sql("SELECT retained_until - served_until = '7 d' FROM generations WHERE name = 'default'")
    await stack.sql("UPDATE generations SET retained_until = now() WHERE name = 'default'")
    await eventually(lambda: stack.sql("SELECT dropped_at FROM generations WHERE name = 'default'"))
    assert list(await stack.generations()) == ["v2"]


def test_the_metrics_are_the_usual_ones():
    a, b, c = (("docs", name) for name in "abc")
    assert Score.of([c, a, a], frozenset([a, b]), 3) == pytest.approx((0.5, 0.5, 0.6309 / 1.6309), abs=1e-4)
    assert Score.of([a, b], frozenset([a, b, c]), 2) == (1, 1, 1)
    assert Score.of([c], frozenset([a]), 1) == (0, 0, 0)
