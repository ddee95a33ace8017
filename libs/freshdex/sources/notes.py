"""What a source remembers between sweeps, and shares between processes."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import Any, Protocol

_AT_ONCE = 1000


class Notes(Protocol):
    """JSON values by key. Keys have up to 2,100 bytes. A purge of deleted documents leaves them, so keep no text."""

    async def read(self, keys: Collection[str]) -> dict[str, Any]:
        """Those that there are."""
        ...

    async def write(self, notes: Mapping[str, Any]) -> None:
        """None removes a key."""
        ...

    async def page(self, prefix: str, after: str, limit: int) -> dict[str, Any]:
        """The next ones whose key starts with `prefix`, in order."""
        ...


class NotesInMemory:
    """For a source that runs without a registry, as under `freshdex doctor`."""

    def __init__(self) -> None:
        self._notes: dict[str, Any] = {}

    async def read(self, keys: Collection[str]) -> dict[str, Any]:
        return {key: self._notes[key] for key in keys if key in self._notes}

    async def write(self, notes: Mapping[str, Any]) -> None:
        for key, value in notes.items():
            if value is None:
                self._notes.pop(key, None)
            else:
                self._notes[key] = value

    async def page(self, prefix: str, after: str, limit: int) -> dict[str, Any]:
        return await self.read(sorted(key for key in self._notes if key.startswith(prefix) and key > after)[:limit])


async def all_notes(
    notes: Notes, prefix: str, is_expired: Callable[[Any], bool] = lambda _: False
) -> AsyncIterator[tuple[str, Any]]:
    """Their keys come without the prefix. Those that have expired are removed instead."""
    after = ""
    while True:
        page = await notes.page(prefix, after, _AT_ONCE)
        if expired := dict.fromkeys(key for key, value in page.items() if is_expired(value)):
            await notes.write(expired)
        for after, value in page.items():
            if after not in expired:
                yield after.removeprefix(prefix), value
        if len(page) < _AT_ONCE:
            return
