import asyncio
import itertools
import time

import pytest
from aiohttp import web

from freshdex.domain import Lane
from tests.support.command import run
from tests.support.text import prose
from tests.support.waiting import Gate, eventually


def hold_fetches(cms, chosen):
    gate = Gate()

    async def intercept(path, query):
        if path == "document" and chosen(query["id"]):
            await gate.hold()

    cms.intercept = intercept
    return gate


@pytest.mark.parametrize("ids_per_webhook", [1, 500])
@pytest.mark.parametrize("edited", ["old", "policy/new", "200"], ids=["known", "elsewhere", "waiting in bulk"])
async def test_a_lone_edit_passes_a_storm_of_webhooks(on_cms, cms, edited, ids_per_webhook):
    cms.put("old", "lemon")
    stack = await on_cms()

    async def slowly(_path, query):
        if cms.documents.get(query.get("id"), {}).get("text") != "apple":
            await asyncio.sleep(0.1)

    cms.intercept = slowly
    numbers = itertools.count()

    async def send():
        while True:
            ids = [str(next(numbers)) for _ in range(ids_per_webhook)]
            for doc_id in ids:
                cms.put(doc_id, f"backlog {doc_id}")
            await stack.hook(*ids)
            await asyncio.sleep(0.01)

    # One sender of single ids is no storm where answers are slow.
    storming = asyncio.gather(*(send() for _ in range(16 if ids_per_webhook == 1 else 1)))
    try:
        await eventually(lambda: len(cms.documents) > 1000, timeout=200)
        if edited == "200":
            edited = await stack.sql("SELECT doc_id FROM documents WHERE done = 0 ORDER BY key DESC OFFSET 50 LIMIT 1")
        cms.put(edited, "apple")
        await stack.hook(edited)
        lanes = dict(await stack.runtime.db.fetch("SELECT doc_id, lane FROM documents"))
    finally:
        storming.cancel()
    assert lanes[edited] == Lane.NORMAL
    assert sum(lane == Lane.BULK for lane in lanes.values()) > len(lanes) / 2  # a slower machine lets more through
    await stack.shows("apple", edited)
    assert (await stack.status())["pending"] > 100


async def test_a_path_has_the_lane_and_the_budget_of_its_tier(on_cms, cms):
    stack = await on_cms(tier="reference", tiers={"legal/**": "critical", "legal/old/**": "operational"})
    ids = ["a", "legal/b", "legal/old/c"]
    for doc_id in ids:
        cms.put(doc_id, "apple")
    await stack.hook(*ids)
    await stack.idle()
    assert await stack.sql("SELECT array_agg(lane ORDER BY doc_id) FROM documents") == [1, 0, 1]
    await stack.sql("UPDATE sources SET watermark = NULL")
    for age, stale in (("10 min", ids[1:2]), ("2 h", ids[1:])):
        await stack.sql(f"UPDATE documents SET verified_at = now() - interval '{age}'")
        assert [one for one in ids if (await stack.document(one))["freshness"]["state"] == "stale"] == stale


async def test_a_stale_hit_queues_its_own_check_once(on_cms, cms):
    cms.put("a", "apple")
    stack = await on_cms()
    cms.put("a", "apple pie")
    await stack.sql("UPDATE sources SET watermark = NULL")
    await stack.sql("UPDATE documents SET verified_at = now() - interval '2 h', claimed_at = now() - interval '2 h'")
    gate = hold_fetches(cms, lambda _: True)
    answers = await asyncio.gather(*(stack.search("apple") for _ in range(30)))
    assert {result["freshness"]["state"] for (result,) in answers} == {"stale"}
    gate.open()
    await stack.idle()
    (result,) = await stack.search("apple")
    assert (result["text"], result["freshness"]["state"], len(cms.fetches())) == ("apple pie", "fresh", 2)


async def test_200_saves_cost_a_handful_of_fetches_and_show_while_they_last(on_cms, cms):
    stack = await on_cms()
    for number in range(200):
        cms.put("a", f"apple {number}")
        await stack.hook("a")
        await asyncio.sleep(0.01)
    assert int((await stack.search("apple"))[0]["text"].split()[1]) > 20
    await stack.shows("199", "a")
    assert len(cms.fetches()) < 20


async def test_the_limit_on_concurrency_holds_across_workers(on_cms, cms):
    stack = await on_cms(concurrency=3)
    await stack.start("worker2")
    cms.intercept = lambda *_: asyncio.sleep(0.02)
    for number in range(150):
        cms.put(str(number), "apple")
    await asyncio.gather(*(stack.hook(str(number)) for number in range(150)))
    await stack.idle()
    assert 2 <= cms.most_at_once <= 3


async def test_the_limit_on_rate_holds_across_workers_and_a_live_edit_goes_first(on_cms, cms):
    stack = await on_cms(requests_per_second=25)
    await stack.start("worker2")
    for number in range(70):
        cms.put(str(number), "apple")
    started = time.monotonic()
    await stack.sweep()
    await eventually(lambda: len(cms.fetches()) > 5)
    cms.put("urgent", "pear")
    await stack.hook("urgent")
    before = len(cms.fetches())
    await stack.idle()
    assert cms.fetches().index(cms.fetches("urgent")[0]) <= before + 4
    assert len(cms.fetches()) <= 25 * (cms.fetches()[-1] - started) + 1


async def test_retry_after_pauses_the_source_for_every_worker(on_cms, cms):
    stack = await on_cms()
    await stack.start("worker2")
    for number in range(10):
        cms.put(str(number), "apple")
    cms.intercept = lambda *_: web.Response(status=429, headers={"Retry-After": "2"})
    await stack.hook("0")
    await eventually(lambda: stack.sql("SELECT throttled_until > now() FROM paces"))
    cms.intercept = None
    for number in range(1, 10):
        await stack.hook(str(number))
    await stack.idle()
    throttled, *others = cms.fetches()
    assert min(others) - throttled >= 2
    assert len(await stack.found("apple")) == 10


async def test_a_throttled_listing_keeps_its_place(on_cms, cms):
    cms.page_size = 1
    stack = await on_cms()
    for doc_id in "abc":
        cms.put(doc_id, "apple")
    answers = iter([None, web.Response(status=429, headers={"Retry-After": "0.2"})])
    cms.intercept = lambda path, _: next(answers, None) if path == "documents" else None
    report = await stack.sweep()
    assert (report["complete"], report["missing"]) == (True, 3)


async def test_a_hanging_source_with_a_backlog_stalls_no_other(on_cms, cms, tmp_path):
    stack = await on_cms({"sources": {"files": {"kind": "folder", "path": str(tmp_path), "watch": False}}})
    gate = hold_fetches(cms, lambda _: True)
    await stack.hook(*map(str, range(2000)))
    await stack.hook("urgent")
    await gate.reached(7)
    for number in range(50):
        (tmp_path / f"{number}.md").write_text("apple")
    await stack.sweep("files")
    await stack.shows("apple", *(f"{number}.md" for number in range(50)))


async def test_the_embedding_budget_holds_back_bulk_work_only(new_stack):
    stack = await new_stack(source={"watch": False})
    stack.tables["embedder"]["tokens_per_hour"] = 1000
    await stack.start()
    for number in range(40):
        stack.write(f"{number}.md", prose(number))
    await stack.sweep()
    await eventually(lambda: stack.sql("SELECT count(*) >= 5 FROM publications WHERE done > 0"))
    await asyncio.sleep(0.5)
    status = await stack.ok("GET", "/v1/status")
    assert status["embedding_budget"]["spent"] == sum(-(-len(text) // 4) for text in stack.embedder.texts) <= 1000
    assert status["pending"] > 10

    await stack.put("live.md", "apple " * 150)
    assert await stack.found("apple") == {"live.md"}

    while (await stack.status())["pending"]:
        await stack.sql("DELETE FROM embedding_spend")  # as if an hour had passed
        await asyncio.sleep(0.1)
    assert len(stack.embedder.texts) == 41


async def test_status_suggests_a_rebuild_only_when_most_words_really_changed(stack):
    for edit, is_advised in (("{}", False), ("**{}**", False), ("{} anew", True)):
        for number in range(25):
            stack.write(f"{number}.md", edit.format(f"text {number}"))
        await stack.settle()
        assert ("rebuild" in ((await stack.status())["advice"] or "")) == is_advised


async def test_failures_are_listed_retried_with_backoff_and_run_now_on_request(on_cms, cms):
    stack = await on_cms()
    for doc_id in ("flaky", "forbidden", "fine"):
        cms.put(doc_id, "apple")
    cms.intercept = lambda _, query: {"flaky": 500, "forbidden": 403}.get(query.get("id"))
    await stack.sweep()
    await eventually(lambda: len(cms.fetches("flaky")) >= 4)
    gaps = [later - earlier for earlier, later in itertools.pairwise(cms.fetches("flaky"))]
    assert all(gap >= 0.25 * 2**number for number, gap in enumerate(gaps))
    assert (await run("failures", "--url", stack.url))[1].splitlines() == [
        "docs/flaky (pending): /document answered 500",
        "docs/forbidden (failed): /document answered 403",
    ]

    await eventually(
        lambda: stack.sql(
            "UPDATE documents SET due_at = now() + '1 h' WHERE attempts > 0 AND lease IS NULL RETURNING 1"
        )
    )
    cms.intercept = None
    assert (await run("retry", "--url", stack.url))[1] == "docs: retrying 2\n"
    await stack.shows("apple", "flaky", "forbidden", "fine")


async def test_a_paused_source_is_left_alone_and_loses_nothing(on_cms, cms):
    cms.put("old", "apple")
    stack = await on_cms(feed="delta")
    assert (await run("pause", "docs", "--url", stack.url))[0] == 0
    await stack.stop()
    before = len(cms.requests)
    await stack.start("query", "detector", "worker", "reconciler")
    cms.put("by feed", "apple too")
    cms.put("by webhook", "apple three")
    assert await stack.hook("by webhook") == 200
    assert "docs: healthy, paused, 1 document, 1 pending" in (await run("status", "--url", stack.url))[1]
    assert (await stack.request("POST", "/v1/sources/docs/sweep"))[0] == 409
    await asyncio.sleep(1)
    assert (len(cms.requests), await stack.found("apple")) == (before, {"old"})

    assert (await run("resume", "docs", "--url", stack.url))[0] == 0
    await stack.shows("apple", "old", "by feed", "by webhook")


@pytest.mark.parametrize("by", ["webhook", "sweep"])
async def test_any_number_of_deletes_and_revocations_pass_a_backfill(on_cms, cms, by):
    ids = [f"old{number}" for number in range(60)]
    for doc_id in ids:
        cms.put(doc_id, "apple", readers=["ana"] if doc_id in ids[30:] else ["everyone"])
    stack = await on_cms()
    cms.intercept = lambda _, query: asyncio.sleep(0.1) if query.get("id", "").startswith("new") else None
    for number in range(3000):
        cms.put(f"new{number}", "pear")
    await stack.sweep()
    for doc_id in ids[:30]:
        cms.delete(doc_id)
    for doc_id in ids[30:]:
        cms.put(doc_id, "apple", readers=[])

    await (stack.hook(*ids) if by == "webhook" else stack.sweep())

    async def all_are_gone():
        return not await stack.found("apple", principals=["ana"])

    await eventually(all_are_gone)
    assert len(cms.fetches()) < 1500
