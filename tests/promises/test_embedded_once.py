"""Only new words cost an embedding call."""

import asyncio
import os
import shutil

from aiohttp import web

from tests.support.text import sections
from tests.support.waiting import Gate, eventually

ORIGINAL = """# Refunds

Refunds are paid within *45 days*, as the [policy](https://example.com/v1) says.

## Exceptions

- Gift cards are never refunded.
"""
RESTYLED = """---
tag: billing
---
Refunds
=======

Refunds are paid within **45 days**,
as the [policy](https://example.com/v2) says.

### Exceptions

* Gift cards are never   refunded.
"""


async def test_touches_copies_renames_reverts_and_restarts_embed_nothing(stack):
    await stack.put("a.md", ORIGINAL)
    await stack.put("a.md", "something else")
    embedded = list(stack.embedder.texts)

    await stack.put("a.md", ORIGINAL)
    os.utime(stack.folder / "a.md")
    shutil.copy(stack.folder / "a.md", stack.folder / "copy.md")
    await stack.settle()
    (stack.folder / "copy.md").unlink()
    (stack.folder / "a.md").rename(stack.folder / "b.md")
    await stack.hint("a.md", "copy.md")
    await eventually(lambda: stack.sql("SELECT count(*) = 0 FROM chunks"))
    await stack.stop()
    await stack.start()

    assert await stack.found("refunds") == {"b.md"}
    assert stack.embedder.texts == embedded


async def test_markup_embeds_nothing_and_results_show_it(stack):
    await stack.put("a.md", ORIGINAL)
    await stack.put("a.md", RESTYLED.replace("\n", "\r\n").encode("utf-16"))
    (result,) = await stack.search("policy", filter={"tag": "billing"})
    assert "example.com/v2" in result["text"]
    assert result["metadata"] == {"tag": "billing"}
    assert len(stack.embedder.texts) == 2


async def test_an_edit_embeds_its_own_section_and_a_removal_nothing(stack):
    await stack.put("a.md", sections("apple", "pear", "lemon"))
    await stack.put("a.md", sections("apple", "plum", "lemon"))
    await stack.put("a.md", sections("apple", "plum"))
    assert stack.embedder.texts[3:] == ["Part 1\nplum"]
    assert await stack.found("lemon pear") == set()


async def test_text_in_flight_in_two_documents_is_embedded_once(stack):
    await stack.start("worker2")
    gate = Gate()
    stack.embedder.intercept = gate.hold
    for number in range(6):
        stack.write(f"{number}.md", "apple")
        await stack.hint(f"{number}.md", wait=False)
        await eventually(lambda n=number: stack.sql("SELECT count(lease) > $1 FROM publications", n))
    await asyncio.sleep(0.2)
    gate.open()
    await stack.idle()
    assert len(await stack.found("apple")) == 6
    assert stack.embedder.texts == ["apple"]


async def test_vectors_of_deleted_text_are_erased_once_pending_work_is_done(new_stack):
    stack = await (await new_stack(source={"watch": False}, erase_after="0s")).start()
    await stack.put("kept.md", "pear")
    await stack.put("gone.md", "lemon")
    await stack.put("old.md", "apple")
    (stack.folder / "old.md").rename(stack.folder / "new.md")
    (stack.folder / "gone.md").unlink()
    await stack.sql(
        "INSERT INTO documents (source, doc_id, lane, on_spec, trigger, due_at) "
        "VALUES ('docs', 'new.md', 3, false, 'api', now() + '1 h')"
    )
    await stack.hint("old.md", "gone.md")
    await eventually(lambda: stack.sql("SELECT count(*) = 1 FROM chunks"))
    await asyncio.sleep(1.2)  # two rounds of the eraser
    assert await stack.sql("SELECT count(*) FROM vectors") == 3

    await stack.hint("new.md")

    await eventually(lambda: stack.sql("SELECT count(*) = 2 FROM vectors"))
    assert stack.embedder.texts == ["pear", "lemon", "apple"]


async def test_a_text_that_the_embedder_rejects_holds_up_no_other(stack):
    async def reject(texts):
        return web.Response(status=400, text="no poison") if "poison" in texts else None

    stack.embedder.intercept = reject
    for name in ("apple", "poison", "pear", "lemon"):
        stack.write(f"{name}.md", name)
    await stack.sweep()
    await stack.shows("apple pear lemon poison", "apple.md", "pear.md", "lemon.md")
    await stack.idle()
    document = await stack.document("poison.md")
    assert (document["state"], document["reason"][-9:]) == ("failed", "no poison")
    assert sorted(stack.embedder.texts) == ["apple", "hello", "lemon", "pear"]


async def test_an_embedder_that_rejects_everything_withdraws_nothing(stack):
    async def reject(_texts):
        return web.Response(status=400, text="no such model")

    await stack.put("a.md", "apple")
    stack.embedder.intercept = reject
    stack.write("a.md", "pear")
    await stack.hint("a.md", wait=False)
    await eventually(lambda: stack.sql("SELECT attempts > 0 FROM publications"))
    assert await stack.found("apple") == {"a.md"}
    assert (await stack.status())["retrying"] == 1


async def test_a_revision_that_is_superseded_is_not_embedded_to_its_end(stack):
    gate = Gate()
    stack.embedder.intercept = gate.hold
    stack.write("a.md", sections(*(f"apple {number}" for number in range(500))))
    await stack.hint("a.md", wait=False)
    await gate.reached()
    stack.write("a.md", "pear")
    await stack.hint("a.md", wait=False)
    await eventually(lambda: stack.sql("SELECT wanted = 2 FROM publications"))
    gate.open()
    await stack.shows("pear", "a.md")
    assert len(stack.embedder.texts) < 20


async def test_volatile_text_embeds_nothing_and_results_show_it(new_stack):
    stack = await (await new_stack(source={"watch": False, "ignore_text": ["^Generated at .*"]})).start()
    for time in ("09:15", "half past ten"):
        await stack.put("a.md", f"apple\n\nGenerated at **{time}**\npear")
    (result,) = await stack.search("pear")
    assert ("half past ten" in result["text"], stack.embedder.texts) == (True, ["apple\npear"])


async def test_only_the_named_fields_are_embedded(new_stack):
    stack = await (await new_stack(source={"watch": False, "embed_metadata": ["product", "absent"]})).start()
    for product, owner in [("[Mail, Chat]", "sales"), ("[Mail, Chat]", "legal"), ("Drive", "legal")]:
        await stack.put("a.md", f"---\nproduct: {product}\nowner: {owner}\n---\napple")
    assert stack.embedder.texts == ["product: Mail, Chat\napple", "product: Drive\napple"]


async def test_a_change_to_those_settings_embeds_what_it_affects_and_reads_no_source(stack):
    await stack.put("a.md", "apple\n\nBuild 17")
    await stack.put("b.md", "pear")
    (stack.folder / "a.md").unlink()
    await stack.stop("worker")
    stack.tables["sources"]["docs"]["ignore_text"] = [r"Build \d+"]
    await stack.start("worker")
    await stack.idle()
    assert stack.embedder.texts[2:] == ["apple"]
    assert (await stack.found("apple"), await stack.found("build")) == ({"a.md"}, set())
