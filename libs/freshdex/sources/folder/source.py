"""Lists and reads a folder's documents."""

import asyncio
import errno
import itertools
import os
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from freshdex.content.parse import media_type_of
from freshdex.content.parsed import PLAIN
from freshdex.domain import Listed
from freshdex.errors import SourceUnavailableError, TransientError, UnreadableError, refuse_oversize
from freshdex.sources.base import Document, Page, Source
from freshdex.sources.folder.names import to_id, to_paths
from freshdex.sources.folder.settings import FolderSettings
from freshdex.sources.folder.tree import NOT_THERE, File, Tree
from freshdex.sources.folder.watch import watch_folder
from freshdex.sources.triggers import Changes

_PAGE = 2000
_LOOKS = 4
_CLOCK_REALTIME_COARSE = 5
_CLOCK_TICK = 0.001 + max(0.004, time.clock_getres(_CLOCK_REALTIME_COARSE)) if sys.platform == "linux" else 0.01
"""Of the clock that stamps files."""
_RENAME_IN_PROGRESS = 0.01
_COARSE_CLOCK_TICK = 2.0
_SAVE_IN_PROGRESS = 0.25
_LAST_TIMESTAMP = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class FolderSource(Source[FolderSettings]):
    settings_class = FolderSettings
    events_name_deletes = True
    has_readers = False

    @property
    def root(self) -> str:
        return to_id(str(self.settings.path))

    async def check(self) -> None:
        await asyncio.to_thread(self._check)

    @property
    def is_pushed(self) -> bool:
        return self.settings.watch

    def list(self) -> AsyncIterator[Sequence[Listed]]:
        return self.list_below("")

    async def list_below(self, folder: str) -> AsyncIterator[Sequence[Listed]]:
        root = await asyncio.to_thread(self._check)
        tree = await asyncio.to_thread(Tree, self.settings)
        files = itertools.chain.from_iterable(map(tree.walk, to_paths(folder.removesuffix("/"))))
        found = (Listed(to_id(file.path), _version(file.status)) for file in files)
        while (page := await asyncio.to_thread(tuple, itertools.islice(found, _PAGE))) or tree.unsupported:
            unsupported, tree.unsupported = tree.unsupported, []
            yield Page(page, map(to_id, unsupported))
        if not os.path.samestat(root, await asyncio.to_thread(self._check)):
            raise SourceUnavailableError(f"the folder {self.root} was unmounted or replaced while it was being listed")
        if tree.unreadable:
            first = tree.unreadable[0]
            raise SourceUnavailableError(
                f"cannot read {to_id(str(first.filename))}: {first.strerror}. Make it readable, or exclude it."
            )

    async def fetch(self, doc_id: str) -> Document | None:
        try:
            for look in range(1, _LOOKS + 1):
                seen = await asyncio.to_thread(self._look, doc_id, patient=look < _LOOKS)
                if not isinstance(seen, float):
                    return seen
                await asyncio.sleep(seen)
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                return None
            await self.check()
            kind = UnreadableError if isinstance(error, PermissionError) else TransientError
            raise kind(f"cannot read the file: {error.strerror}") from error
        raise TransientError("the file changed each time that it was read")

    def watch(self) -> AsyncGenerator[Changes]:
        return watch_folder(self.settings, self.check)

    def _check(self) -> os.stat_result:
        try:
            os.scandir(self.settings.path).close()
            return os.stat(self.settings.path)
        except OSError as error:
            raise SourceUnavailableError(f"cannot read the folder {self.root}: {error.strerror}") from error

    def _look(self, doc_id: str, *, patient: bool) -> Document | float | None:
        """The document, its absence, or the seconds to wait before looking again."""
        tree = Tree(self.settings)
        os.stat(tree.root)  # a root that is away for a moment proves no absence
        file = next(filter(None, map(tree.find, to_paths(doc_id))), None)
        if file is None or not _is_spelt_so(tree, file.path):
            # Some editors save by moving the file away and writing a new one.
            return (patient and _unsettled_parent(tree, doc_id)) or None
        # Others empty the file first. And until the clock has ticked, a second save could go unstamped.
        unsettled = _unsettled(file.status, _CLOCK_TICK if file.status.st_size else _SAVE_IN_PROGRESS)
        if unsettled and patient:
            return unsettled
        version = _version(file.status) + ("-unsettled" if unsettled else "")
        refuse_oversize(file.status.st_size, self.settings.max_size, version)
        content = _read_unchanged(tree, file)
        if content is None or (not unsettled and _changed(Tree(self.settings).find(file.path), file)):
            return _CLOCK_TICK
        return Document(
            version=version,
            content=content,
            media_type=media_type_of(doc_id) or PLAIN,
            url=(self.settings.path / file.path).as_uri(),
            modified_at=datetime.fromtimestamp(min(max(file.status.st_mtime, 0), _LAST_TIMESTAMP), UTC),
        )


def _version(status: os.stat_result) -> str:
    # The change time cannot be set, so it also reveals an edit that keeps its size and its date.
    return f"{status.st_ctime_ns:x}-{status.st_mtime_ns:x}-{status.st_size:x}-{status.st_ino:x}"


def _changed(now: File | None, before: File) -> bool:
    return now is None or _version(now.status) != _version(before.status)


def _read_unchanged(tree: Tree, file: File) -> bytes | None:
    """None unless all bytes come from the very file that was found, and not from a link put in its place."""
    try:
        descriptor = os.open(tree.absolute(file.target), os.O_RDONLY | os.O_NONBLOCK)
    except NOT_THERE:
        return None
    with open(descriptor, "rb") as stream:
        if not os.path.samestat(os.fstat(descriptor), file.status):
            return None
        content = stream.read(file.status.st_size + 1)
        return None if _changed(file._replace(status=os.fstat(descriptor)), file) else content


def _unsettled(status: os.stat_result, quiet: float) -> float:
    """The seconds until the last change is `quiet` seconds old."""
    if status.st_ctime_ns % 10**9 == 0:
        quiet = _COARSE_CLOCK_TICK
    age = time.time() - status.st_ctime
    return quiet - age if -_CLOCK_TICK < age < quiet else 0.0


def _unsettled_parent(tree: Tree, doc_id: str) -> float:
    try:
        return min(
            _RENAME_IN_PROGRESS, _unsettled(os.stat(os.path.dirname(tree.absolute(doc_id))), _RENAME_IN_PROGRESS)
        )
    except OSError:
        return 0.0


def _is_spelt_so(tree: Tree, path: str) -> bool:
    """On a disk that ignores case, a file renamed to other capitals still opens by its old name."""
    if not os.path.lexists(tree.absolute(path.swapcase())):
        return True
    parts = Path(path).parts
    return all(name in os.listdir(Path(tree.root, *parts[:depth])) for depth, name in enumerate(parts))
