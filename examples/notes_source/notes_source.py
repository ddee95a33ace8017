"""A source for a SQLite table `notes (id, revision, body)`."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import closing
from typing import Any, Literal

from freshdex.errors import SourceUnavailableError, refuse_oversize
from freshdex.settings import LocalPath
from freshdex.sources import Document, Listed, Source, SourceSettings


class NotesSettings(SourceSettings):
    kind: Literal["notes"] = "notes"
    database: LocalPath


class NotesSource(Source[NotesSettings]):
    settings_class = NotesSettings

    @property
    def root(self) -> str:
        return self.settings.database.as_uri()

    async def check(self) -> None:
        await self._select("SELECT 1 FROM notes LIMIT 1")

    async def list(self) -> AsyncIterator[Sequence[Listed]]:
        after = ""
        while rows := await self._select("SELECT id, revision FROM notes WHERE id > ? ORDER BY id LIMIT 1000", after):
            yield [Listed(note_id, str(revision)) for note_id, revision in rows]
            after = rows[-1][0]

    async def fetch(self, doc_id: str) -> Document | None:
        for revision, body in await self._select("SELECT revision, body FROM notes WHERE id = ?", doc_id):
            refuse_oversize(len(body.encode()), self.settings.max_size, str(revision))
            return Document(version=str(revision), content=body.encode(), media_type="text/markdown")
        return None

    async def _select(self, sql: str, *values: str) -> Sequence[Any]:
        def select() -> Sequence[Any]:
            with closing(sqlite3.connect(f"{self.root}?mode=ro", uri=True)) as connection:
                return connection.execute(sql, values).fetchall()

        try:
            return await asyncio.to_thread(select)
        except sqlite3.Error as error:  # an error must never look like an empty table
            raise SourceUnavailableError(f"cannot read the notes: {error}") from error
