"""The fast path alone: no test here asks for a sweep, and none is due for an hour."""

import os
import shutil

import pytest

from freshdex.errors import TransientError
from freshdex.registry import schedule
from freshdex.sources.folder import FolderSource
from tests.support.waiting import eventually


@pytest.fixture
def no_sweeps(watched, monkeypatch):
    async def none_due(*_):
        return []

    monkeypatch.setattr(schedule, "due", none_due)


@pytest.mark.usefixtures("no_sweeps")
async def test_creates_edits_renames_and_deletes(watched):
    path = watched.write('new/deep/it\'s "a" \\.md', "apple")
    await watched.shows("apple", 'new/deep/it\'s "a" \\.md')
    path.write_text("pear")
    await watched.shows("apple")
    path = path.rename(watched.folder / "b.md")
    await watched.shows("pear", "b.md")
    path.unlink()
    await watched.shows("pear")


@pytest.mark.usefixtures("no_sweeps")
async def test_atomic_saves(watched):
    for word in ("apple", "pear", "lemon"):
        watched.write(".a.md.tmp", word).replace(watched.folder / "a.md")
        await watched.shows(word, "a.md")
    assert await watched.sql("SELECT count(*) FROM documents") == 1


@pytest.mark.usefixtures("no_sweeps")
async def test_folders_that_are_renamed_moved_out_and_moved_in(watched, tmp_path):
    watched.write("old/sub/a.md", "apple")
    watched.write("older/b.md", "apple too")
    await watched.shows("apple", "old/sub/a.md", "older/b.md")
    (watched.folder / "old").rename(watched.folder / "new")
    await watched.shows("apple", "new/sub/a.md", "older/b.md")
    watched.write("new/sub/a.md", "pear")
    await watched.shows("pear", "new/sub/a.md")
    (watched.folder / "new").rename(tmp_path / "away")
    await watched.shows("pear")
    (tmp_path / "away").rename(watched.folder / "back")
    await watched.shows("pear", "back/sub/a.md")
    shutil.rmtree(watched.folder / "back")
    await watched.shows("pear")
    assert len(watched.embedder.texts) == 3


@pytest.mark.usefixtures("no_sweeps")
async def test_a_link_follows_its_target(watched):
    target = watched.write("a.md", "apple")
    (watched.folder / "link.md").symlink_to("a.md")
    await watched.shows("apple", "a.md", "link.md")
    target.unlink()
    await watched.shows("apple")


async def test_a_change_to_gitignore_applies_at_once(watched):
    watched.write("a.md", "apple")
    watched.write("private/b.md", "apple too")
    await watched.shows("apple", "a.md", "private/b.md")
    watched.write(".gitignore", "private/")
    await watched.shows("apple", "a.md")


async def test_a_root_that_is_replaced_is_watched_again(watched, tmp_path):
    watched.write("a.md", "apple")
    await watched.shows("apple", "a.md")
    (tmp_path / "b.md").write_text("apple")
    watched.folder.rename(watched.folder.with_suffix(".old"))
    tmp_path.rename(watched.folder)
    await watched.shows("apple", "b.md")
    watched.write("c.md", "apple")
    await watched.shows("apple", "b.md", "c.md")


async def test_a_name_that_is_not_utf8_does_not_end_the_watch(watched):
    watched.write(os.fsdecode(b"caf\xe9.md"), "apple")
    await watched.shows("apple", "caf\\xe9.md")
    watched.write("b.md", "pear")
    await watched.shows("pear", "b.md")


async def test_links_to_a_folder_do_not_blind_its_watch(new_stack):
    stack = await new_stack()
    stack.write("v2/a.md", "apple")
    links = [stack.folder / name for name in ("a", "current", "latest", "z")]
    for link in links:
        link.symlink_to("v2")
    await stack.start()
    stack.write("v2/a.md", "pear")
    await stack.shows("pear", "v2/a.md")
    for link in links:
        link.unlink()
    for word in ("lemon", "plum"):
        stack.write("v2/a.md", word)
        await stack.shows(word, "v2/a.md")


async def test_a_watch_that_fails_is_reported_and_swept_for_only_once_it_is_back(new_stack, monkeypatch):
    attempts = []

    async def unavailable(_source):
        attempts.append(1)
        raise TransientError("the queue is away")
        yield

    with monkeypatch.context() as patch:
        patch.setattr(FolderSource, "watch", unavailable)
        stack = await (await new_stack()).start()
        stack.write("a.md", "apple")
        wanted = len(attempts) + 2
        await eventually(lambda: len(attempts) >= wanted)
        assert ((await stack.status())["problem"], await stack.found("apple")) == ("the queue is away", set())
    await stack.shows("apple", "a.md")
    await eventually(lambda: stack.sql("SELECT watch_problem IS NULL FROM sources"))
