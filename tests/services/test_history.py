"""Lag, cost and the history that they are read from."""

import asyncio
import os
import time
from datetime import UTC, datetime

from aiohttp import web

from freshdex.api import answers
from freshdex.measures.lag import summarise
from freshdex.registry import history
from freshdex.registry.status import RecentChange
from tests.support.text import prose, sections
from tests.support.waiting import Gate, eventually


async def timeline(stack, doc_id):
    return answers.Explanation(**await stack.ok("GET", "/v1/explain/docs", params={"id": doc_id})).history


async def exported(stack, **filters):
    return answers.History(**await stack.ok("GET", "/v1/history", params=filters)).events


async def trends(stack):
    return answers.Trends(**await stack.ok("GET", "/v1/sources/docs/trends"))


async def test_reported_lag_lies_between_what_an_outsider_sees_and_is_split_into_its_stages(on_cms, cms):
    cms.put("a", "apple")
    stack = await on_cms(read_lag=0)

    async def slow_fetch(path, _query):
        await asyncio.sleep(0.3 if path == "document" else 0)

    cms.intercept, stack.embedder.intercept = slow_fetch, lambda _texts: asyncio.sleep(0.4)
    edited_at = time.time()
    cms.put("a", "apricot", modified_at=datetime.fromtimestamp(edited_at, UTC).isoformat())
    await asyncio.sleep(0.2)
    await stack.hook("a")
    await stack.shows("apricot", "a")
    seen_after = time.time() - edited_at

    first, edit = await timeline(stack, "a")
    assert (first.kind, first.lag.backfill, edit.kind, edit.trigger) == ("added", True, "changed", "webhook")
    assert await stack.sql("SELECT count(*) FROM history WHERE kind = 'failed'") == 0
    assert (edit.lag.trigger >= 0.2, edit.lag.detection >= 0.3, edit.lag.processing >= 0.4) == (True, True, True)
    assert 0.9 <= edit.lag.total <= seen_after
    lag = answers.Status(**await stack.ok("GET", "/v1/status")).sources["docs"].lag
    assert (lag.changes, round(lag.p50 - edit.lag.total, 3), lag.within_budget) == (1, 0, 1)
    found = await trends(stack)
    assert ([step.changes for step in found.lag], found.backfilled, found.stages.processing >= 0.4) == ([1], 1, True)


async def test_an_old_date_is_no_lag_and_a_change_without_an_event_counts_from_the_last_sweep(watched):
    await watched.put("a.md", "apple")
    os.utime(draft := watched.write(".draft", "apricot"), (0, 86400))
    draft.rename(watched.folder / "a.md")
    await watched.shows("apricot", "a.md")
    edit = (await timeline(watched, "a.md"))[-1]
    assert (edit.trigger, edit.lag.trigger) == ("watch", None)

    await watched.put("b.md", "banana")
    await watched.stop("detector")
    swept_at = datetime.fromisoformat((await watched.settle())["started_at"])
    (watched.folder / "a.md").unlink()
    await watched.settle()
    delete = (await timeline(watched, "a.md"))[-1]
    assert (delete.kind, delete.trigger) == ("deleted", "sweep")
    assert abs(delete.lag.total - (delete.searchable_at - swept_at).total_seconds()) < 0.001


async def test_a_change_that_is_stuck_counts_against_the_budget_and_raises_the_alert(stack):
    await stack.put("a.md", "apple")
    stack.embedder.intercept = (gate := Gate()).hold
    stack.write("a.md", "apricot")
    await stack.hint("a.md", wait=False)
    await gate.reached()
    assert (await stack.ok("GET", "/v1/status"))["alerts"] == []
    await stack.sql("UPDATE history SET changed_at = now() - interval '2 h' WHERE kind = 'changed'")
    status = answers.Status(**await stack.ok("GET", "/v1/status"))
    source = status.sources["docs"]
    assert ([alert.name for alert in status.alerts], source.lag.overdue, source.lag.within_budget) == (["lag"], 1, 0.5)
    assert [(lane.stage, lane.lane, lane.depth) for lane in source.lanes if lane.depth] == [("publish", "urgent", 1)]
    assert source.lag.summary.startswith("50% of the last 2 changes")
    gate.open()
    await stack.idle()
    assert "Only 50%" in (await stack.ok("GET", "/v1/status"))["alerts"][0]["message"]


async def test_a_change_that_cannot_be_fetched_raises_the_alert_too(stack):
    await stack.stop("worker")
    await stack.hint("a.md", wait=False)
    await stack.sql("UPDATE documents SET pending_since = now() - interval '2 h'")
    assert [alert["name"] for alert in (await stack.ok("GET", "/v1/status"))["alerts"]] == ["lag"]
    assert (await stack.status())["lag"]["within_budget"] == 0


def test_the_sentence_rounds_against_itself():
    changes = [RecentChange(14.2, True, False, 0)] * 197 + [RecentChange(90, True, False, 0)] * 3
    assert summarise(changes, 0)["summary"] == "98% of the last 200 changes were searchable within 15 s"
    assert summarise([RecentChange(5, False, False, 0)], 0)["summary"] == "1 change not searchable yet"


async def test_embeddings_spent_and_saved_and_the_amplification_of_an_edit(stack):
    parts = [prose(number) for number in range(3)]
    await stack.put("a.md", sections(*parts))
    await stack.put("copy.md", sections(*parts))
    await stack.put("a.md", sections(f"Two words {parts[0]}", *parts[1:]))
    found = await trends(stack)
    assert (found.embeddings_spent, found.embeddings_saved) == (len(stack.embedder.texts), 5)
    assert found.amplification == len(stack.embedder.texts[-1].split()) / 2


async def test_coverage_and_ages(stack):
    await stack.put("a.md", "apple")
    await stack.put("b.md", "banana")
    await stack.put("empty.md", " ")
    await stack.stop("reconciler")
    await stack.sql("UPDATE sources SET watermark = NULL")
    await stack.sql("UPDATE documents SET verified_at = now() - interval '2 h' WHERE doc_id = 'b.md'")
    source = await stack.status()
    ages = {bucket["up_to_seconds"]: bucket["documents"] for bucket in source["ages"]}
    assert (source["coverage"], ages[3600], ages[21600], source["oldest_age_seconds"] // 3600) == (2 / 3, 1, 2, 2)


async def test_a_timeline_tells_of_failures_revocations_blocks_and_the_delete(on_cms, cms):
    cms.put("a", "apple", readers=["user:ana", "user:bo"])
    cms.put("b", "banana")
    stack = await on_cms()

    async def down(_texts):
        return web.Response(status=503)

    stack.embedder.intercept = down
    cms.put("a", "apricot", readers=["user:ana"])
    await stack.hint("a", wait=False)
    await eventually(lambda: stack.sql("SELECT max(attempts) > 1 FROM publications"))
    stack.embedder.intercept = None
    await stack.idle()
    await stack.ok("POST", "/v1/sources/docs/block", {"id": "a"})
    await stack.ok("POST", "/v1/sources/docs/block", {"id": "b"})
    cms.delete("a")
    await stack.hint("a")

    events = {event.kind: event for event in await timeline(stack, "a")}
    assert [event.kind for event in await timeline(stack, "a")] == list(events)
    assert list(events) == ["added", "changed", "revoked", "failed", "block", "deleted"]
    assert (events["revoked"].summary, "503" in events["failed"].summary) == ("Access ended for user:bo", True)


async def test_opening_a_document_to_everyone_is_no_revocation(on_cms, cms):
    cms.put("a", "apple", readers=["user:ana"])
    stack = await on_cms()
    cms.put("a", "apple", readers=["everyone"])
    await stack.hint("a")
    assert [event.kind for event in await timeline(stack, "a")] == ["added", "changed"]


async def test_auditors_get_who_did_what_a_page_at_a_time_until_it_expires(new_stack, cms, monkeypatch):
    cms.groups = {"group:sales": ["user:ana", "user:bo"]}
    source = {"kind": "http", "url": cms.url, "groups": True, "permission_interval": "200ms", "readers": ["everyone"]}
    stack = await new_stack(source=source, keys={"ops": {"secret": "open sesame", "scope": "admin"}})
    stack.key = "open sesame"
    await stack.start()
    await eventually(lambda: stack.sql("SELECT count(*) FROM memberships"))
    cms.groups = {"group:sales": ["user:ana"]}
    (left,) = await eventually(lambda: exported(stack, kind="revoked"))
    assert left.details == {"group": "group:sales", "principals": ["user:bo"]}
    for action in ("pause", "resume", "retry", "sweep"):
        await stack.ok("POST", f"/v1/sources/docs/{action}")

    later = await exported(stack, since=left.at.isoformat())
    assert [event.kind for event in later] == ["revoked", "pause", "resume", "retry", "sweep_request", "sweep"]
    assert (later[1].summary, await exported(stack, source="other")) == ("Paused by the key ops", [])

    everything, paged, after = await exported(stack), [], 0
    monkeypatch.setattr("freshdex_query.reports._EVENTS_PER_PAGE", 2)
    while after is not None:
        page = answers.History(**await stack.ok("GET", "/v1/history", params={"after": after}))
        paged, after = paged + page.events, page.next
    assert paged == everything

    await stack.sql("UPDATE history SET at = at - interval '91 days' WHERE id <= $1", left.id)
    await history.forget(stack.runtime.db, stack.config.keep_history, 1000)
    assert await stack.sql("SELECT min(id) FROM history") == later[1].id
