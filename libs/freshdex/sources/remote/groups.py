"""The groups that documents name, so that only those are listed, and grants that end at a set time."""

import time
from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from typing import Any

from freshdex.sources.base import Source
from freshdex.sources.notes import all_notes

_NAMED = "group/"
_DAY = 86400


async def note_groups(source: Source[Any], groups: Mapping[str, str | None]) -> None:
    """Each comes with what its listing needs besides its name. By the day, so that few fetches write a note."""
    if groups:
        today = time.time() // _DAY * _DAY
        named = {_NAMED + group: [today, detail] for group, detail in groups.items()}
        if (known := await source.notes.read(named)) != named:
            await source.notes.write(named)
        if len(known) < len(named):
            await source.relist_groups()


async def named_groups(source: Source[Any]) -> AsyncIterator[tuple[str, str | None]]:
    """Forgets those that no fetch has named within the ceiling, since their documents are withheld anyway."""
    oldest = time.time() - source.settings.seconds_until_readers_expire - _DAY
    async for group, (_, detail) in all_notes(source.notes, _NAMED, lambda note: note[0] < oldest):
        yield group, detail


def granted_until(kind: str, end: datetime | None, principal: str) -> str | None:
    """A grant's end raises no event, so it grants through a group that is empty from then on."""
    if end is None:
        return principal
    return f"{kind}:{int(end.timestamp())}:{principal}" if end.timestamp() > time.time() else None


def still_granted(group: str) -> list[str]:
    """The members of a group that `granted_until` named."""
    _, end, principal = group.split(":", 2)
    return [principal] if time.time() < int(end) else []
