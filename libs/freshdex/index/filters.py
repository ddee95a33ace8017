"""Milvus expressions. Users' text enters them only as hashes, so it needs no escaping.

Lists are strings such as `|a|b|`, matched with `like`, because Milvus Lite is slow on arrays.
"""

from collections.abc import Collection, Iterable, Iterator

import orjson

from freshdex.domain import Metadata, digest

MAX_TOKENS = 3500
"""As many as fit in one of Milvus's strings."""

_ANYONE = "*"


def token(text: str) -> str:
    return digest(text).hex()[:16]


def readers_field(readers: list[str] | None) -> str:
    """Empty for a document with its source's readers. A very long list is left to the registry."""
    if readers is None:
        return ""
    return _ANYONE if len(readers) > MAX_TOKENS else _joined(map(token, readers))


def facets(metadata: Metadata) -> set[str]:
    """A token for each top-level value, and for each item of a top-level list."""
    return set(_facets(metadata))


def facets_field(metadata: Metadata) -> str:
    return _joined(facets(metadata))


def search_filter(
    *,
    principals: Iterable[str],
    sources: Iterable[str],
    open_sources: Iterable[str],
    required_facets: Iterable[str],
    excluded_ids: Collection[int],
) -> str:
    readable = [f'readers like "%|{token(principal)}|%"' for principal in principals]
    readable.append(f'readers == "{_ANYONE}"')
    if open_tokens := list(map(token, open_sources)):
        readable.append(f'(readers == "" and source_token in {_list(open_tokens)})')
    conditions = [f"source_token in {_list(map(token, sources))}", _any_of(readable)]
    conditions += [f'facets like "%|{facet}|%"' for facet in required_facets]
    if excluded_ids:
        conditions.append(f"id not in {_list(excluded_ids)}")
    return " and ".join(conditions)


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
