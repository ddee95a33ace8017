"""A repository's history, as changes to a folder."""

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

Files = dict[str, bytes | None]
"""Content by path. None is a delete."""


class Commit(NamedTuple):
    edits: Files
    others: Files
    """Files that come and go, which includes renames."""


class Corpus:
    def __init__(self, repository: str, scratch: Path, commits: int) -> None:
        self._git_dir = scratch / "corpus.git"
        subprocess.run(["git", "clone", "--quiet", "--bare", "--", repository, self._git_dir], check=True)
        self._revisions = self._git("rev-list", "--first-parent", f"-{commits + 1}", "HEAD").decode().split()[::-1]

    def oldest(self) -> Files:
        return self._read(self._tree(self._revisions[0]))

    def newest(self) -> Files:
        return self._read(self._tree(self._revisions[-1]))

    def history(self) -> Iterator[Commit]:
        for old, new in itertools.pairwise(map(self._tree, self._revisions)):
            changed = self._read({path: blob for path, blob in new.items() if old.get(path) != blob})
            edits = {path: content for path, content in changed.items() if path in old}
            added = {path: content for path, content in changed.items() if path not in old}
            yield Commit(edits, dict.fromkeys(old.keys() - new.keys()) | added)

    def _tree(self, revision: str) -> dict[str, str]:
        entries = (entry.split(maxsplit=3) for entry in self._git("ls-tree", "-rz", revision).decode().split("\0")[:-1])
        return {
            path: blob
            for mode, _, blob, path in entries
            if mode.startswith("100") and path.endswith(".md") and "/." not in f"/{path}"
        }

    def _read(self, blobs: dict[str, str]) -> Files:
        return {path: self._git("cat-file", "blob", blob) for path, blob in blobs.items()}

    def _git(self, *arguments: str) -> bytes:
        return subprocess.check_output(["git", "-C", self._git_dir, *arguments])


def apply(folder: Path, files: Files) -> None:
    for name, content in files.items():
        if content is None:
            (folder / name).unlink()
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
