"""A live edit overtakes any backlog, and the backlog still drains."""

import asyncio

import pytest

from freshdex.sources.folder import FolderSource
from tests.support.waiting import Gate, eventually


def hold_backlog(stack):
    gate = Gate()

    async def intercept(texts):
        if any("backlog" in text for text in texts):
            await gate.hold()

    stack.embedder.intercept = intercept
    return gate


async def test_a_lone_edit_passes_a_burst_in_the_same_source(watched):
    await watched.stop("detector")
    for number in range(300):
        watched.write(f".incoming/{number}.md", f"backlog {number}")
    gate = hold_backlog(watched)
    await watched.start("detector")
    await eventually(watched.is_ready)
    (watched.folder / ".incoming").rename(watched.folder / "bulk")
    await gate.reached()

    watched.write("urgent.md", "apple")
    await watched.shows("apple", "urgent.md")

    gate.open()
    await watched.idle()
    assert (await watched.status())["documents"] == 301


@pytest.mark.parametrize("state", ["lease IS NULL", "lease IS NOT NULL"])
async def test_an_edit_passes_even_if_its_document_is_in_the_backlog(stack, state):
    gate = hold_backlog(stack)
    for number in range(300):
        stack.write(f"{number}.md", f"backlog {number}")
    await stack.sweep()
    await eventually(lambda: stack.sql("SELECT count(*) = 300 AND count(lease) > 0 FROM publications"))
    name = await stack.sql(f"SELECT doc_id FROM documents WHERE key IN (SELECT key FROM publications WHERE {state})")

    await stack.put(name, "apple")

    gate.open()
    await stack.idle()
    assert [chunk["text"] for chunk in (await stack.document(name))["chunks"]] == ["apple"]


async def test_deletes_that_a_sweep_finds_pass_a_backlog_of_fetches(stack, monkeypatch):
    names = [f"old{number}.md" for number in range(50)]
    for name in names:
        stack.write(name, "apple")
    await stack.settle()
    fetch, gate = FolderSource.fetch, Gate()

    async def slow_for_new_files(source, doc_id):
        if doc_id.startswith("new"):
            await gate.hold()
        return await fetch(source, doc_id)

    monkeypatch.setattr(FolderSource, "fetch", slow_for_new_files)
    for number in range(300):
        stack.write(f"new{number}.md", "pear")
    await stack.sweep()
    await gate.reached(7)
    for name in names:
        (stack.folder / name).unlink()

    await stack.sweep()

    await stack.shows("apple")


async def test_rapid_saves_share_fetches_and_the_last_one_wins(watched, monkeypatch):
    fetches = Gate.around(monkeypatch, FolderSource, "fetch", first_only=False)
    fetches.open()
    for number in range(100):
        watched.write("a.md", f"apple save{number}")
        await asyncio.sleep(0.02)
    await watched.shows("save99", "a.md")
    assert fetches.arrivals < 25
