"""What is remembered of each page. It holds hashes and links, and no text."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import asdict, dataclass, field

from freshdex.sources.notes import Notes, all_notes

_PAGE, _LINKS = "page:", "links:"


@dataclass(frozen=True, slots=True)
class Note:
    depth: int
    version: str | None = None
    """None for a page that is no document, and is read for its links alone."""
    settings: str = ""
    """A hash of the keys that it was read under. Under others, it is read again."""
    conditions: dict[str, str] = field(default_factory=dict)
    """The headers that ask whether it has changed."""
    raw: str = ""
    text: str = ""
    title: str = ""
    """These three are hashes."""
    canonical: str | None = None
    missing_since: float | None = None
    failures: int = 0
    """Of fetches, in a row."""


class Memory:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    async def note(self, url: str) -> Note | None:
        found = await self._notes.read([_PAGE + url])
        return Note(**found[_PAGE + url]) if found else None

    async def recall(self, url: str) -> tuple[Note | None, Sequence[str]]:
        """With its links, in one read, so that both are of the same version."""
        found = await self._notes.read([_PAGE + url, _LINKS + url])
        return Note(**found[_PAGE + url]) if _PAGE + url in found else None, found.get(_LINKS + url, ())

    async def keep(self, url: str, note: Note, links: Sequence[str]) -> None:
        await self._notes.write({_PAGE + url: asdict(note), _LINKS + url: list(links) or None})

    async def forget(self, urls: Collection[str]) -> None:
        if urls:
            await self._notes.write({prefix + url: None for url in urls for prefix in (_PAGE, _LINKS)})

    async def all(self) -> AsyncIterator[tuple[str, Note]]:
        async for url, value in all_notes(self._notes, _PAGE):
            yield url, Note(**value)
