"""What the services would make of a source, in memory and one step at a time."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from freshdex.domain import EVERYONE, Membership
from freshdex.errors import CursorExpiredError, ReadersUnknownError, RefusedError
from freshdex.sources import Changes, Document, Event, Pushable, Source
from freshdex.sources.absence import fetch_unless_gone
from freshdex.sources.subscriptions import renew_due
from freshdex.testing.conformance import listing, text_of


class Mirror:
    def __init__(self, source: Source[Any]) -> None:
        self.source = source
        self.documents: dict[str, Document] = {}
        self.memberships: list[Membership] = []
        self.sweeps = 0
        self._cursor: str | None = None

    async def start(self) -> None:
        if subscriber := self.source.subscriber:
            await renew_due(subscriber, self.source.notes)
        await (self.poll() if self.source.feed else self.sweep())
        await self.list_groups()

    async def receive(self, events: Iterable[Event]) -> None:
        for event in events:
            assert isinstance(self.source, Pushable)
            await self._apply((await self.source.receive(event)).changes)

    async def poll(self) -> None:
        while feed := self.source.feed:
            try:
                page = await feed.read(self._cursor)
            except CursorExpiredError:
                self._cursor = None
                continue
            gap, self._cursor = page.gap or self._cursor is None, page.cursor
            ids = [*page.ids, *(one.id for one in page.listed if self._version(one.id) != one.version)]
            await self._apply(Changes(ids, page.missing, page.prefixes, gap))
            if not page.has_more:
                return

    async def sweep(self) -> None:
        listed = await listing(self.source)
        await self.fetch(one for one in listed.keys() | self.documents.keys() if self._version(one) != listed.get(one))
        self.sweeps += 1

    async def list_groups(self) -> None:
        if self.source.memberships:
            self.memberships = [one async for page in self.source.memberships() for one in page]

    async def check_permissions(self) -> None:
        await self.list_groups()
        if any(document.readers is not None for document in self.documents.values()):
            await self.fetch(self.documents)

    async def fetch(self, ids: Iterable[str]) -> None:
        for doc_id in list(dict.fromkeys(ids)):
            document = None
            with suppress(RefusedError, ReadersUnknownError):
                document = await fetch_unless_gone(partial(self.source.fetch, doc_id), self.source.check)
            if document:
                self.documents[doc_id] = document
            else:
                self.documents.pop(doc_id, None)

    def holding(self, word: str, reader: str | None) -> set[str]:
        """The documents with this word that the reader finds. None stands for one of the configured readers."""
        held = {EVERYONE, reader}
        while more := {group for group, member in self.memberships if member in held} - held:
            held |= more
        return {
            doc_id
            for doc_id, document in self.documents.items()
            if held.intersection([None] if document.readers is None else document.readers) and word in text_of(document)
        }

    def _version(self, doc_id: str) -> str | None:
        return self.documents[doc_id].version if doc_id in self.documents else None

    async def _apply(self, changes: Changes) -> None:
        below = [doc_id for doc_id in self.documents if doc_id.startswith(tuple(changes.prefixes))]
        await self.fetch([*changes.touched, *changes.missing, *below])
        if changes.wakes_feed:
            await self.poll()
        if changes.gap:
            await self.sweep()
