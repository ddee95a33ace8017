"""Works out which of a document's rows stay, which are new, and which go."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial

import orjson

from freshdex.content.chunk import Chunk, CountTokens, chunk
from freshdex.content.decode import clean
from freshdex.content.parsed import NO_TEXT, Parsed, Place
from freshdex.content.terms import term_weights
from freshdex.domain import Generation, digest, random_id
from freshdex.errors import RefusedError
from freshdex.index import filters
from freshdex.registry.publications import KeptRow, NewRow, Observed, Plan
from freshdex.registry.vectors import vector_key
from freshdex.settings import last_match
from freshdex_worker.measures import new_words

_LONGEST_TITLE = 300


def cutting(observed: Observed, count_tokens: CountTokens, room: int) -> Callable[[], list[Chunk]]:
    """The work of cutting it into chunks, for a thread or another process to do."""
    parsed = Parsed(observed.body, observed.media_type, places=[Place(*place) for place in observed.places])
    return partial(chunk, parsed, count_tokens, room, observed.ignore_text, "\n".join(_fields(observed)))


def make_plan(observed: Observed, generation: Generation, chunks: list[Chunk]) -> Plan:
    if not chunks:
        raise RefusedError(NO_TEXT)
    if len(filters.facets(observed.metadata)) > filters.MAX_TOKENS:
        raise RefusedError(f"its metadata holds more than {filters.MAX_TOKENS:,} values")
    plan = Plan(observed, rule=last_match(observed.reader_patterns, observed.doc_id))
    first_heading = next((piece.headings[0] for piece in chunks if piece.headings), None)
    plan.title = observed.title or first_heading or observed.doc_id.rpartition("/")[2]

    live = defaultdict[bytes, deque[int]](deque)
    for row_id, row_hash, *_ in observed.live:
        live[row_hash].append(row_id)
    labels = digest(filters.readers_field(observed.readers, plan.rule), filters.facets_field(observed.metadata))
    for position, piece in enumerate(chunks):
        # The title and the outer headings cost nothing to match by their words, so they are not embedded.
        outline = [(observed.title or "")[:_LONGEST_TITLE], *piece.headings[:-1]]
        searched = "\n".join([*dict.fromkeys(outline), piece.words])
        row_hash = digest(labels, piece.words, searched)
        if unchanged := live.get(row_hash):
            plan.kept.append(KeptRow(unchanged.popleft(), position, piece.headings, piece.location, piece.text))
        else:
            plan.new.append(
                NewRow(
                    id=random_id(),
                    document=observed.key,
                    row_hash=row_hash,
                    vector=vector_key(generation, piece.words),
                    position=position,
                    headings=piece.headings,
                    location=piece.location,
                    text=piece.text,
                    words=piece.words,
                    terms=term_weights(searched),
                )
            )
    plan.dropped = [row_id for ids in live.values() for row_id in ids]
    if observed.live:
        dropped = set(plan.dropped)
        before = (words for row_id, *_, words in observed.live if row_id in dropped)
        plan.words_changed = new_words(before, (row.words for row in plan.new))
    return plan


def _fields(observed: Observed) -> Iterator[str]:
    values = observed.metadata | {"title": observed.title}
    for name in observed.embed_metadata:
        items = value if isinstance(value := values.get(name), list) else [value]
        shown = (
            item if isinstance(item, str) else orjson.dumps(item, option=orjson.OPT_SORT_KEYS).decode()
            for item in items
            if item is not None
        )
        if words := " ".join(clean(", ".join(shown)).split()):
            yield f"{name}: {words}"


def refusal(observed: Observed, reason: str) -> Plan:
    return Plan(observed, dropped=[row_id for row_id, *_ in observed.live], refusal=reason.replace("\0", ""))
