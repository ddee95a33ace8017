"""A failed, partial or unauthorised listing or fetch deletes nothing and verifies nothing."""

import errno
import os

import pytest

from tests.support.waiting import eventually


@pytest.fixture
def deny(monkeypatch):
    """Refuses calls on one name, as the system would. File modes cannot, since tests may run as root."""

    def refuse(function, name):
        real = getattr(os, function)

        def guarded(path, *args, **kwargs):
            if str(path).endswith(name):
                raise PermissionError(errno.EACCES, "Permission denied", path)
            return real(path, *args, **kwargs)

        monkeypatch.setattr(os, function, guarded)

    return refuse


async def verified_at(stack, name):
    return (await stack.document(name))["freshness"]["verified_at"]


async def test_a_missing_root_deletes_nothing_and_recovery_embeds_nothing(stack):
    await stack.put("a.md", "apple")
    before = await verified_at(stack, "a.md")
    away = stack.folder.rename(stack.folder.with_suffix(".away"))

    await stack.hint("a.md", wait=False)
    await eventually(lambda: stack.sql("SELECT attempts > 0 FROM documents"))
    assert not (await stack.sweep())["complete"]

    assert await stack.found("apple") == {"a.md"}
    assert await verified_at(stack, "a.md") == before
    status = await stack.status()
    assert not status["healthy"]
    assert "cannot read the folder" in status["problem"]

    away.rename(stack.folder)
    await eventually(lambda: stack.sql("SELECT problem IS NULL FROM sources"))
    await stack.idle()
    assert await verified_at(stack, "a.md") > before
    assert len(stack.embedder.texts) == 1


@pytest.mark.parametrize("asked_by", ["a hint", "a search"])
async def test_an_outage_that_ends_before_the_root_is_checked_takes_nothing_away(on_cms, cms, asked_by):
    cms.put("a", "apple")
    stack = await on_cms()
    outage = iter([404])
    cms.intercept = lambda path, _: next(outage, None) if path == "document" else None

    await (stack.hint("a") if asked_by == "a hint" else stack.search("apple", max_age=0))

    assert (next(outage, None), await stack.found("apple")) == (None, {"a"})
    assert await stack.sql("SELECT count(*) FROM history WHERE kind IN ('deleted', 'withheld')") == 0


async def test_a_volume_that_is_unmounted_during_a_sweep_loses_no_document(stack, monkeypatch):
    await stack.put("a.md", "apple")
    await stack.put("below/b.md", "apple too")
    scandir = os.scandir

    def unmounting(path):
        if str(path).endswith("/below"):
            stack.folder.rename(stack.folder.with_suffix(".volume"))
            stack.folder.mkdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", unmounting)
    report = await stack.settle()

    assert (report["complete"], report["orphaned"], "unmounted" in report["problem"]) == (False, 0, True)
    assert await stack.found("apple") == {"a.md", "below/b.md"}


async def test_an_unreadable_subfolder_proves_nothing_and_stops_nothing(stack, deny, monkeypatch):
    await stack.put("locked/a.md", "apple")
    await stack.put("b.md", "apple too")
    before = await verified_at(stack, "b.md")
    stack.write("c.md", "apple new")
    deny("scandir", "/locked")

    report = await stack.settle()

    assert (report["complete"], report["orphaned"], report["missing"]) == (False, 0, 1)
    assert "locked: Permission denied" in report["problem"]
    assert await stack.found("apple") == {"locked/a.md", "b.md", "c.md"}
    assert await verified_at(stack, "b.md") == before
    assert not (await stack.status())["healthy"]

    monkeypatch.undo()
    assert (await stack.settle())["complete"]
    assert ((await stack.status())["healthy"], len(stack.embedder.texts)) == (True, 3)


async def test_an_unreadable_file_keeps_its_text_and_its_age(stack, deny, monkeypatch):
    await stack.put("a.md", "apple")
    before = await verified_at(stack, "a.md")
    stack.write("a.md", "pear")
    stack.write("b.md", "lemon")
    deny("open", "/a.md")

    await stack.settle()
    await stack.settle()

    (result,) = await stack.search("apple")
    assert (result["freshness"]["state"], result["freshness"]["verified_at"]) == ("pending", before)
    assert (await stack.status())["failures"] == [
        {"id": "a.md", "state": "failed", "reason": "cannot read the file: Permission denied"}
    ]
    assert await stack.found("lemon") == {"b.md"}
    monkeypatch.undo()
    await stack.settle()
    assert await stack.found("pear") == {"a.md"}


async def test_a_folder_that_is_suddenly_empty_is_withheld_and_returns_at_no_cost(stack):
    await stack.put("a.md", "apple")
    await stack.put("b.md", "apple too")
    volume = stack.folder.rename(stack.folder.with_suffix(".volume"))
    stack.folder.mkdir()

    assert (await stack.settle())["withheld"] == 2
    assert await stack.found("apple") == set()
    assert (await stack.document("a.md"))["state"] == "withheld"
    assert [(await stack.status())[key] for key in ("healthy", "documents", "withheld")] == [False, 0, 2]

    (volume / "b.md").unlink()
    volume.replace(stack.folder)
    await stack.settle()
    assert await stack.found("apple") == {"a.md"}
    assert (await stack.status())["healthy"]
    assert len(stack.embedder.texts) == 2


@pytest.mark.parametrize("by", ["an operator's word", "the end of the hold"])
async def test_withheld_documents_are_deleted_by(stack, by):
    await stack.put("a.md", "apple")
    (stack.folder / "a.md").unlink()
    await stack.settle()
    if by == "the end of the hold":
        await stack.sql("UPDATE documents SET withheld_at = now() - interval '8 days'")
    await stack.sweep(confirm_empty=by == "an operator's word")
    await stack.idle()
    assert (await stack.document("a.md"))["state"] == "deleted"
    assert (await stack.status())["healthy"]


async def test_a_search_cannot_delete_the_documents_of_an_unmounted_volume(stack):
    await stack.put("a.md", "apple")
    stack.folder.rename(stack.folder.with_suffix(".volume"))
    stack.folder.mkdir()
    assert await stack.found("apple", max_age=0) == set()
    await eventually(lambda: stack.sql("SELECT problem LIKE '%withheld%' FROM sources"))
    assert (await stack.document("a.md"))["state"] == "withheld"
