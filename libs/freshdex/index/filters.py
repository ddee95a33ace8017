"""Milvus expressions. Users' text enters them only as hashes, so it needs no escaping.

Lists are strings such as `|a|b|`, matched with `like`, because Milvus Lite is slow on arrays.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import orjson

from freshdex.domain import EVERYONE, Metadata, digest

MAX_TOKENS = 3500
"""As many as fit in one of Milvus's strings."""

_ANYONE = "*"


class Audience(NamedTuple):
    """What a request holds in one source."""

    principals: frozenset[str]
    rules: frozenset[str | None] | None
    """The reader rules that admit it, unless all do. Among them, None stands for the source's own `readers`."""


def token(text: str) -> str:
    return digest(text).hex()[:16]


def readers_field(readers: list[str] | None, rule: str | None) -> str:
    """Configured readers are named by their rule, so changing them changes no row. A long list is left out."""
    if readers is None:
        return "" if rule is None else token(rule)
    return _ANYONE if len(readers) > MAX_TOKENS or EVERYONE in readers else _joined(map(token, readers))


def facets(metadata: Metadata) -> set[str]:
    """A token for each top-level value, and for each item of a top-level list."""
    return set(_facets(metadata))


def facets_field(metadata: Metadata) -> str:
    return _joined(facets(metadata))


def search_filter(
    audiences: Mapping[str, Audience] | None,
    required_facets: Iterable[Collection[str]],
    only_ids: Collection[int] | None,
    excluded_ids: Collection[int],
    *,
    any_source: bool,
) -> str:
    """`audiences` has the sources to search, or is None for all rows. A row needs one facet from each collection.

    With `any_source`, rows of other sources may pass too, where that makes the expression cheaper.
    """
    sources = defaultdict[Audience, list[str]](list)
    for source, audience in (audiences or {}).items():
        sources[audience].append(token(source))
    readable = [
        _readable(one) if any_source and len(sources) == 1 else f"(source_token in {_list(names)} and {_readable(one)})"
        for one, names in sources.items()
    ]
    conditions = [_any_of(readable)] if readable else []
    conditions += [_any_of([f'facets like "%|{one}|%"' for one in wanted] or ["id < 0"]) for wanted in required_facets]
    if only_ids is not None:
        conditions.append(f"id in {_list(only_ids)}")
    if excluded_ids:
        conditions.append(f"id not in {_list(excluded_ids)}")
    return " and ".join(conditions)


def _readable(audience: Audience) -> str:
    if audience.rules is None:
        whole = 'readers < "|"'  # all but the lists, and cheaper than `in`
    else:
        whole = f"readers in {_list([_ANYONE, *sorted(readers_field(None, rule) for rule in audience.rules)])}"
    named = (f'readers like "%|{token(one)}|%"' for one in audience.principals - {EVERYONE})
    return _any_of([whole, *named])


def _any_of(conditions: list[str]) -> str:
    """Nested as a balanced tree, since a long chain overflows a recursive parser."""
    if len(conditions) == 1:
        return conditions[0]
    middle = len(conditions) // 2
    return f"({_any_of(conditions[:middle])} or {_any_of(conditions[middle:])})"


def _facets(metadata: Metadata) -> Iterator[str]:
    for key, value in metadata.items():
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict | list):
                yield token(orjson.dumps([key, item]).decode())


def _joined(tokens: Iterable[str]) -> str:
    return f"|{'|'.join(sorted(set(tokens)))}|"


def _list(values: Iterable[str | int]) -> str:
    return orjson.dumps(list(values)).decode()
