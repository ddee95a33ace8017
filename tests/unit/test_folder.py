"""Which files are documents. Listing and fetching must agree, or a sweep would never settle."""

import os

import pytest

from freshdex.sources.folder import FolderSettings, FolderSource
from freshdex_cli.configuration import load_config


def fill(root, *names, text="text"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


async def documents(root, candidates, settings=None, **keys):
    source = FolderSource(settings or FolderSettings(path=root, **keys))
    listed = {doc_id: version async for page in source.list() for doc_id, version in page}
    fetched = {name: document.version for name in {*candidates, *listed} if (document := await source.fetch(name))}
    assert fetched == listed
    return set(listed)


async def test_hidden_temporary_and_unsupported_files_are_skipped(tmp_path):
    skipped = [".a.md", ".git/a.md", "a.md~", ".a.md.swp", "#a.md#", ".#a.md", "~$a.txt", "a.md.tmp", "a.png"]
    kept = ["a.md", "B.TXT", 'sub/it\'s "a" \\ 100% +漢.md', "folder.md/a.md"]
    fill(tmp_path, *skipped, *kept)
    os.mkfifo(tmp_path / "pipe.md")
    assert await documents(tmp_path, [*skipped, "pipe.md", "folder.md"]) == set(kept)


async def test_include_and_exclude(tmp_path):
    names = ["a.md", "b.txt", "drafts/c.md", "deep/drafts/d.md", "deep/old/e.md"]
    fill(tmp_path, *names)
    found = await documents(tmp_path, names, include=["*.md"], exclude=["./drafts/**", "old"])
    assert found == {"a.md", "deep/drafts/d.md"}


async def test_gitignore_files_apply_as_in_git(tmp_path):
    root = tmp_path / "docs"
    names = ["a.md", "a.draft.md", "private/b.md", "build/keep.md", "sub/ok.draft.md", "sub/c.md", "sub/deep/c.md"]
    fill(root, *names)
    (tmp_path / ".git").mkdir()
    fill(tmp_path, ".gitignore", text="*.draft.md\n/docs/private/\n")
    (root / ".gitignore").write_text("build/\r\n!build/keep.md\r\n!\r\n", encoding="utf-8-sig")
    fill(root, "sub/.gitignore", text="!ok.draft.md\n/c.md\n")
    assert await documents(root, names) == {"a.md", "sub/ok.draft.md", "sub/deep/c.md"}


@pytest.mark.parametrize("pattern", ["docs", "docs/*", "*"])
async def test_a_folder_that_its_repository_ignores_is_indexed_when_asked_for(tmp_path, pattern):
    fill(tmp_path, "docs/a.md", ".git/HEAD")
    fill(tmp_path, ".gitignore", text=pattern)
    assert await documents(tmp_path / "docs", []) == {"a.md"}


async def test_no_link_or_id_leads_out_of_the_folder(tmp_path):
    root = tmp_path / "docs"
    fill(tmp_path, "docs/a.md", "docs/.env", "outside/secret.md")
    links = {"in.md": "a.md", "out.md": "../outside/secret.md", "dir": "../outside", "env.md": ".env", "up": "."}
    for name, target in (links | {"loop.md": "loop.md", "broken.md": "nothing.md"}).items():
        (root / name).symlink_to(target)
    ids = ["dir/secret.md", "../outside/secret.md", f"{tmp_path}/outside/secret.md", "/a.md", "./a.md", "up/a.md"]
    assert await documents(root, [*links, *ids, "loop.md", "broken.md", "x" * 300 + ".md"]) == {"a.md", "in.md"}


async def test_a_name_that_is_not_utf8_is_a_document_too(tmp_path):
    fill(tmp_path, os.fsdecode(b"caf\xe9.md"))
    assert await documents(tmp_path, []) == {"caf\\xe9.md"}


async def test_the_data_directory_is_not_indexed(tmp_path):
    names = ["a.md", "my [data]/logs/b.txt"]
    fill(tmp_path, *names)
    (settings,) = load_config(None, [tmp_path], tmp_path / "my [data]").sources.values()
    assert await documents(tmp_path, names, settings) == {"a.md"}
