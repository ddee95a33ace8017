"""The fields and indexes of a collection, which depend on the server."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from pymilvus import DataType, MilvusClient

from freshdex.content.terms import unpack
from freshdex.domain import MAX_ID_BYTES, IndexRow
from freshdex.errors import ConfigError
from freshdex.index import filters

LONGEST_STRING = 65535

_OLDEST = (2, 3)
_FIRST_WITH_SPARSE_VECTORS = (2, 4)
_LONGEST_ARRAY = 4096
_LONGEST_TOKEN = 32


class Layout(NamedTuple):
    is_lite: bool
    has_terms: bool

    @classmethod
    def for_server(cls, version: str, *, lexical: bool) -> Self:
        """Refuses a server that cannot do what is asked. One that names no version is taken to be new."""
        if version.startswith("milvus_lite"):  # whereas v2.3.5-lite is a whole server
            return cls(is_lite=True, has_terms=lexical)
        if number := re.search(r"(\d+)\.(\d+)", version):
            release = int(number[1]), int(number[2])
            if release < _OLDEST:
                raise ConfigError(f"Milvus {version} is too old: use 2.4 or newer")
            if lexical and release < _FIRST_WITH_SPARSE_VECTORS:
                raise ConfigError(
                    f"Milvus {version} has no sparse vectors: use 2.4 or newer, or put `lexical = false` at the top "
                    "of the configuration"
                )
        return cls(is_lite=False, has_terms=lexical)

    def schema(self, dimensions: int) -> Any:
        schema = MilvusClient.create_schema(auto_id=False, enable_dynamic_field=False)
        schema.add_field("id", DataType.INT64, is_primary=True)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
        if self.has_terms:
            schema.add_field("terms", DataType.SPARSE_FLOAT_VECTOR)
        for name in ("source", "source_token", "doc_id"):
            schema.add_field(name, DataType.VARCHAR, max_length=MAX_ID_BYTES)
        for name in ("readers", "facets"):
            if self.is_lite:
                schema.add_field(name, DataType.VARCHAR, max_length=LONGEST_STRING)
            else:
                limits = {"max_capacity": _LONGEST_ARRAY, "max_length": _LONGEST_TOKEN}
                schema.add_field(name, DataType.ARRAY, element_type=DataType.VARCHAR, **limits)
        schema.add_field("text", DataType.VARCHAR, max_length=LONGEST_STRING)
        return schema

    def indexes(self) -> Iterator[tuple[str, str, dict[str, int]]]:
        """Each field with its kind of index and that one's parameters. What AUTOINDEX builds varies by release."""
        yield ("vector", "FLAT", {}) if self.is_lite else ("vector", "HNSW", {"M": 16, "efConstruction": 200})
        if self.has_terms:
            yield "terms", "SPARSE_INVERTED_INDEX", {}

    def entity(self, row: IndexRow) -> dict[str, Any]:
        entity = {
            "id": row.id,
            "vector": np.frombuffer(row.vector, "<f4").tolist(),
            "source": row.source,
            "source_token": filters.token(row.source),
            "doc_id": row.doc_id,
            "readers": (filters.readers_field if self.is_lite else filters.readers_array)(row.readers, row.rule),
            "facets": (filters.facets_field if self.is_lite else filters.facets_array)(row.metadata),
            "text": row.words.encode()[:LONGEST_STRING].decode(errors="ignore"),  # Milvus counts bytes
        }
        if self.has_terms:
            entity["terms"] = unpack(row.terms)
        return entity

    def as_in(self, description: dict[str, Any]) -> Self:
        """A collection that has terms goes on getting them, so that `lexical` can be switched on again."""
        return self._replace(has_terms=any(field["name"] == "terms" for field in description["fields"]))
