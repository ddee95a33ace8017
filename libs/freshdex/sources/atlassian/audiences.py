"""Groups for those who meet several conditions at once, since a document's readers can only say "any of these"."""

import time
from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

import orjson

from freshdex.domain import Membership, digest
from freshdex.sources.atlassian.directory import USER, Directory
from freshdex.sources.base import Source
from freshdex.sources.notes import all_notes

_PREFIX = "atlassian-audience:"
_LISTED = "atlassian-listed-containers"
_PAGE = 500

Conditions = Collection[Collection[str]]
"""A reader must be among the principals of every one."""


class Audiences:
    """A fetch notes the conditions, and each listing of groups works out who meets them by then."""

    def __init__(self, source: Source[Any]) -> None:
        self._source = source

    async def name(self, container: str, *audiences: Conditions) -> list[str]:
        """Has groups listed early if the last listing cannot have held an audience, or the document's container."""
        notes = {}
        for conditions in audiences:
            ordered = sorted({tuple(sorted(set(names))) for names in conditions})
            key = _PREFIX + digest(orjson.dumps(ordered)).hex()
            notes[key] = {"conditions": [list(names) for names in ordered], "used_at": time.time()}
        known = await self._source.notes.read([_LISTED, *notes])
        if notes:
            await self._source.notes.write(notes)
        # After the write, so that the listing which this starts finds them.
        if notes.keys() - known.keys() or container not in known.get(_LISTED, ()):
            await self._source.relist_groups()
        return sorted(notes)

    async def memberships(self, directory: Directory) -> AsyncIterator[Sequence[Membership]]:
        # A document that has not been fetched for half as long is withheld anyway.
        unused_since = time.time() - 2 * self._source.settings.seconds_until_readers_expire
        page: list[Membership] = []
        async for name, note in all_notes(self._source.notes, _PREFIX, lambda note: note["used_at"] < unused_since):
            page += [Membership(_PREFIX + name, account) for account in await _meeting(note["conditions"], directory)]
            if len(page) >= _PAGE:
                yield page
                page = []
        yield page
        await self._source.notes.write({_LISTED: sorted(directory.containers)})


async def _meeting(conditions: Conditions, directory: Directory) -> list[str]:
    narrowest, *others = sorted(conditions, key=lambda names: not all(name.startswith(USER) for name in names))
    accounts = list(await directory.any_of(narrowest))
    for names in others:
        accounts = [account for account in accounts if await directory.includes(names, account)]
    return accounts
