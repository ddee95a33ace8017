"""The source that docs/writing-a-source.md teaches, as another package would add and test it."""

import sqlite3
import tomllib
from pathlib import Path

import pytest

from examples.notes_source.notes_source import NotesSettings, NotesSource
from freshdex.testing.conformance import SourceConformance

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "notes_source"


class Notes:
    def __init__(self, path):
        self.source = NotesSource(NotesSettings(database=path))
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.executescript("PRAGMA synchronous = OFF; CREATE TABLE notes (id PRIMARY KEY, revision, body)")

    async def put(self, name, text):
        self.connection.execute("REPLACE INTO notes VALUES (?, random(), ?)", (name, text))
        return name

    async def delete(self, doc_id):
        self.connection.execute("DELETE FROM notes WHERE id = ?", (doc_id,))

    async def cut_off(self):
        self.source.settings.database.unlink()


@pytest.fixture
def subject(tmp_path):
    yield (notes := Notes(tmp_path / "notes.db"))
    notes.connection.close()


class TestNotes(SourceConformance):
    pass


async def test_its_entry_point_makes_it_a_kind(subject, new_stack, tmp_path, monkeypatch):
    ((group, kinds),) = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"].items()
    (installed := tmp_path / "notes_source-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: notes-source\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nnotes = {kinds['notes']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    await subject.put("a", "apple")
    stack = await new_stack(source={"kind": "notes", "database": str(tmp_path / "notes.db")})
    assert await (await stack.start()).found("apple") == {"a"}


def test_the_page_shows_this_very_source():
    assert (EXAMPLE / "notes_source.py").read_text() in (ROOT / "docs" / "writing-a-source.md").read_text()
