"""What every source must do. Subclass `SourceConformance` as `Test...` and give it a `subject` fixture.

It needs pytest, and pytest-asyncio in auto mode.
"""

from typing import Any, Protocol

import pytest

from freshdex.content.parse import parse
from freshdex.errors import RefusedError, SourceUnavailableError, TransientError
from freshdex.sources import Document, Scoped, Source


class Subject(Protocol):
    """A source that starts empty, and the means to change what it holds."""

    source: Source[Any]

    async def put(self, name: str, text: str) -> str:
        """Creates or replaces a Markdown document, and returns its id."""
        ...

    async def delete(self, doc_id: str) -> None: ...

    async def cut_off(self) -> None:
        """Takes away the root or the credentials."""
        ...


def text_of(document: Document) -> str:
    return parse(document.content, document.media_type).body


async def listing(source: Source[Any]) -> dict[str, str]:
    return {listed.id: listed.version async for page in source.list() for listed in page}


class SourceConformance:
    many = 2500
    """More documents than one page of a listing holds."""
    awkward_names: tuple[str, ...] = ("a b+c%20d.md", "deep/er/漢字.md", 'it\'s "q" \\.md', "?#&=;[~].md")

    async def test_an_empty_source_is_healthy_and_lists_nothing(self, subject: Subject) -> None:
        await subject.source.check()
        assert await listing(subject.source) == {}

    async def test_listing_and_fetching_agree_on_awkward_names(self, subject: Subject) -> None:
        texts = {await subject.put(name, f"Text {n} é"): f"Text {n} é" for n, name in enumerate(self.awkward_names)}
        listed = await listing(subject.source)
        assert listed.keys() == texts.keys()
        for doc_id, text in texts.items():
            document = await subject.source.fetch(doc_id)
            assert document is not None, doc_id
            assert document.version == listed[doc_id]
            assert text in text_of(document)

    async def test_a_version_changes_with_the_text_and_not_otherwise(self, subject: Subject) -> None:
        doc_id = await subject.put("a.md", "first")
        before = await listing(subject.source)
        assert await listing(subject.source) == before
        await subject.put("a.md", "other")
        assert (await listing(subject.source))[doc_id] != before[doc_id]

    async def test_a_delete_takes_exactly_one_document(self, subject: Subject) -> None:
        gone, *kept = [await subject.put(name, "text") for name in self.awkward_names]
        await subject.delete(gone)
        assert [await subject.source.fetch(gone) for _ in range(2)] == [None, None]
        assert (await listing(subject.source)).keys() == set(kept)

    async def test_a_folder_lists_its_part_of_the_whole(self, subject: Subject) -> None:
        if isinstance(source := subject.source, Scoped):
            inside = [await subject.put(name, "text") for name in ("a b/one.md", "a b/below/two.md")]
            await subject.put("a bc/three.md", "text")
            folder, whole = inside[0].removesuffix("one.md"), await listing(subject.source)
            found = {listed.id: listed.version async for page in source.list_below(folder) for listed in page}
            assert found == {doc_id: whole[doc_id] for doc_id in inside}
            assert not [listed async for page in source.list_below(f"{folder}gone/") for listed in page]

    async def test_a_long_listing_is_complete(self, subject: Subject) -> None:
        ids = {await subject.put(f"{number}.md", "text") for number in range(self.many)}
        assert (await listing(subject.source)).keys() == ids

    async def test_a_document_over_max_size_is_refused_under_its_listed_version(self, subject: Subject) -> None:
        source = type(subject.source)(subject.source.settings.model_copy(update={"max_size": 1000}))
        doc_id = await subject.put("large.md", "word " * 1000)
        try:
            with pytest.raises(RefusedError) as refusal:
                await source.fetch(doc_id)
            assert refusal.value.version == (await listing(source))[doc_id]
        finally:
            await source.close()

    async def test_a_source_that_is_cut_off_does_not_look_empty(self, subject: Subject) -> None:
        await subject.put("a.md", "text")
        await subject.cut_off()
        with pytest.raises(SourceUnavailableError):
            await subject.source.check()
        with pytest.raises(TransientError):
            await listing(subject.source)

    async def test_an_id_that_was_never_listed_is_not_found(self, subject: Subject) -> None:
        await subject.put("a.md", "text")
        for doc_id in ("nothing.md", "../a.md", "/a.md", "x/../a.md", "a.md?x"):
            assert await subject.source.fetch(doc_id) is None, doc_id

    async def test_the_settings_reach_other_processes_unchanged(self, subject: Subject) -> None:
        settings = subject.source.settings
        assert subject.source.settings_class.model_validate(settings.model_dump(mode="json")) == settings
