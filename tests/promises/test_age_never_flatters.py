"""At or after `verified_at`, the source held exactly what the result shows."""

from datetime import UTC, datetime

from aiohttp import web

from freshdex.registry.sweeps import Sweep
from freshdex.sources.folder import FolderSource
from tests.support.waiting import Gate, eventually


async def freshness(stack, query):
    (result,) = await stack.search(query)
    return result["freshness"] | {"verified_at": datetime.fromisoformat(result["freshness"]["verified_at"])}


async def test_a_fetch_verifies_as_of_the_moment_before_it(stack, monkeypatch):
    gate = Gate.around(monkeypatch, FolderSource, "fetch", after=True)
    stack.write("a.md", "apple")
    await stack.hint("a.md", wait=False)
    await gate.reached()
    changed_at = datetime.now(UTC)
    stack.write("a.md", "pear")
    gate.open()
    await stack.idle()
    block = await freshness(stack, "apple")
    assert block["verified_at"] < changed_at
    assert block["verified_by"] == "fetch"


async def test_a_sweep_verifies_as_of_its_start_with_no_write_per_document(stack):
    await stack.put("a.md", "apple")
    row_version = await stack.sql("SELECT xmin FROM documents")
    report = await stack.settle()
    block = await freshness(stack, "apple")
    assert (block["verified_by"], block["verified_at"]) == ("sweep", datetime.fromisoformat(report["started_at"]))
    assert await stack.sql("SELECT xmin FROM documents") == row_version


async def test_a_sweep_does_not_vouch_for_what_it_found_changed(stack):
    await stack.put("a.md", "apple")
    earlier = await stack.settle()
    await stack.stop("worker")
    stack.write("a.md", "pear")
    await stack.sweep()
    block = await freshness(stack, "apple")
    assert (block["state"], block["verified_at"]) == ("pending", datetime.fromisoformat(earlier["started_at"]))


async def test_a_sweep_that_dies_before_its_hints_verifies_nothing(stack, monkeypatch):
    await stack.put("a.md", "apple")
    changed_at = datetime.now(UTC)
    stack.write("a.md", "pear")
    gate = Gate.around(monkeypatch, Sweep, "compare", after=True)
    await stack.sql("UPDATE sources SET sweep_wanted_at = now()")
    await gate.reached()
    await stack.crash("reconciler")
    assert (await freshness(stack, "apple"))["verified_at"] < changed_at


async def test_a_sweep_does_not_vouch_for_a_first_fetch_that_is_already_outdated(stack, monkeypatch):
    gate = Gate.around(monkeypatch, FolderSource, "fetch", after=True)
    stack.write("a.md", "apple")
    await stack.hint("a.md", wait=False)
    await gate.reached()
    stack.write("a.md", "pear")
    assert (await stack.sweep())["missing"] == 0  # a change in flight is not drift
    gate.open()
    await stack.idle()
    assert await stack.found("pear") == {"a.md"}


async def test_while_the_embedder_fails_the_old_version_is_served_with_its_own_age(stack):
    await stack.put("a.md", "apple")
    (old,) = await stack.search("apple")

    async def fail(_texts):
        return web.Response(status=500, text="out of memory")

    stack.embedder.intercept = fail
    changed_at = datetime.now(UTC)
    stack.write("a.md", "pear")
    await stack.hint("a.md", wait=False)
    await eventually(lambda: stack.sql("SELECT attempts > 0 FROM publications"))
    await stack.sweep()

    block = await freshness(stack, "apple")
    assert block["state"] == "pending"
    assert block["verified_at"] < changed_at
    document = await stack.document("a.md")
    assert (document["state"], document["version"]) == ("pending", old["version"])
    assert "answered 500: out of memory" in document["reason"]

    stack.embedder.intercept = None
    await stack.shows("pear", "a.md")


async def test_a_result_over_its_budget_is_stale(new_stack):
    stack = await (await new_stack(source={"watch": False, "tier": "critical"})).start()
    await stack.put("a.md", "apple")
    assert (await freshness(stack, "apple"))["state"] == "fresh"
    await stack.sql("UPDATE documents SET verified_at = now() - interval '301 s'")
    await stack.sql("UPDATE sources SET watermark = now() - interval '1 h'")
    block = await freshness(stack, "apple")
    assert (block["state"], block["note"]) == ("stale", "last verified 6m ago")
