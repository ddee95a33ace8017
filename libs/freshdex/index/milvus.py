"""The only module that talks to Milvus."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Self
from urllib.parse import urlsplit

os.environ["PYTHON_DOTENV_DISABLED"] = "1"  # pymilvus would load any .env above its own folder
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc
import numpy as np
from pymilvus import AsyncMilvusClient, DataType, MilvusClient, MilvusException

from freshdex.content.terms import SparseVector, unpack
from freshdex.domain import MAX_ID_BYTES, Generation, IndexRow
from freshdex.embedders import Vectors
from freshdex.errors import ConfigError, TransientError, describe
from freshdex.index import filters

for _name in [name for name in logging.root.manager.loggerDict if name.startswith("pymilvus")]:
    logging.getLogger(_name).disabled = True  # it logs a traceback for each error that it also raises

MAX_CANDIDATES = 16384

_LONGEST_STRING = 65535
_NOT_LOADED = 101
_WRITE_TIMEOUT = 60.0
_SEARCH_TIMEOUT = 20.0
_CONNECT_TIMEOUT = 2.0
_CHANNEL = {"grpc.initial_reconnect_backoff_ms": 100, "grpc.max_reconnect_backoff_ms": 500}


class Index:
    """One generation's collection. Raises `TransientError` for whatever may pass by itself."""

    def __init__(self, uri: str, generation: Generation) -> None:
        self.is_lite = False
        self._generation = generation
        self._name = generation.collection
        self._connection = {"uri": uri, "dedicated": True, "grpc_options": _CHANNEL}
        self._client = AsyncMilvusClient(**self._connection)

    @classmethod
    async def connect(cls, uri: str, generation: Generation) -> Self:
        _check_address(uri)
        index = cls(uri, generation)
        try:
            await index.create()
        except BaseException:
            await index.close()
            raise
        return index

    async def close(self) -> None:
        await self._client.close()

    async def exists(self) -> bool:
        return bool(await self._call("has_collection"))

    async def create(self) -> None:
        """Creates and loads whatever part of the collection is missing."""
        with _outages():
            await asyncio.to_thread(self._create)

    async def write(self, rows: Sequence[IndexRow]) -> None:
        await self._call("upsert", data=[_entity(row) for row in rows])

    async def delete(self, ids: Sequence[int]) -> None:
        await self._call("delete", ids=list(ids))

    async def flush(self) -> None:
        await self._call("flush")

    async def count(self) -> int:
        rows = await self._call("query", filter="", output_fields=["count(*)"], consistency_level="Strong")
        return int(rows[0]["count(*)"])

    async def all_ids(self) -> AsyncIterator[list[int]]:
        await self._call("load_collection")
        with _outages(), closing(await asyncio.to_thread(self._sync_client)) as client:
            pages = await asyncio.to_thread(
                client.query_iterator,
                self._name,
                batch_size=8192,
                output_fields=["id"],
                consistency_level="Strong",
                timeout=_WRITE_TIMEOUT,
            )
            with closing(pages):
                while page := await asyncio.to_thread(pages.next):
                    yield [row["id"] for row in page]

    async def search(self, query: Vectors | SparseVector, expression: str, limit: int) -> dict[int, float]:
        """Row ids with their scores, best first. Strong consistency sees every row that has gone live."""
        (hits,) = await self._call(
            "search",
            data=[query if isinstance(query, dict) else query.tolist()],
            anns_field="terms" if isinstance(query, dict) else "vector",
            search_params={"metric_type": "IP"},
            filter=expression,
            limit=limit,
            output_fields=["id"],
            consistency_level="Strong",
            timeout=_SEARCH_TIMEOUT,
        )
        return dict(zip(hits.ids, hits.distances, strict=True))

    async def _call(self, method: str, timeout: float = _WRITE_TIMEOUT, **arguments: Any) -> Any:
        with _outages():
            try:
                return await getattr(self._client, method)(self._name, timeout=timeout, **arguments)
            except MilvusException as error:
                if error.code != _NOT_LOADED:  # as it is after each restart of Milvus Lite
                    raise
            await self._client.load_collection(self._name, timeout=_WRITE_TIMEOUT)
            return await getattr(self._client, method)(self._name, timeout=timeout, **arguments)

    def _sync_client(self) -> MilvusClient:
        return MilvusClient(**self._connection, timeout=_CONNECT_TIMEOUT)

    def _create(self) -> None:
        # Milvus Lite does not implement what the async client would call here.
        with closing(self._sync_client()) as client:
            self.is_lite = "lite" in client.get_server_version()
            if not client.has_collection(self._name):
                client.create_collection(self._name, schema=_schema(self._generation.dimensions))
            for field, kind in (
                ("vector", "FLAT" if self.is_lite else "AUTOINDEX"),
                ("terms", "SPARSE_INVERTED_INDEX"),
            ):
                if not client.list_indexes(self._name, field_name=field):
                    parameters = client.prepare_index_params()
                    parameters.add_index(field, index_type=kind, metric_type="IP")
                    client.create_index(self._name, parameters)
            client.load_collection(self._name)


def probe(uri: str) -> str:
    """The server's version, once it has accepted the credentials. Blocks, and creates nothing."""
    _check_address(uri)
    with _outages(), closing(MilvusClient(uri, dedicated=True, timeout=_CONNECT_TIMEOUT)) as client:
        client.list_collections(timeout=_SEARCH_TIMEOUT)
        return str(client.get_server_version(timeout=_SEARCH_TIMEOUT))


def _check_address(uri: str) -> None:
    with suppress(ValueError):  # it would quote the port, which may be the start of a password with a slash in it
        if uri.startswith("unix:") or (uri.startswith(("http://", "https://", "tcp://")) and urlsplit(uri).port != 0):
            return
    raise ConfigError("servers.milvus is not an address such as http://host:19530")


def _schema(dimensions: int) -> Any:
    schema = MilvusClient.create_schema(auto_id=False, enable_dynamic_field=False)
    schema.add_field("id", DataType.INT64, is_primary=True)
    schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
    schema.add_field("terms", DataType.SPARSE_FLOAT_VECTOR)
    for name in ("source", "source_token", "doc_id"):
        schema.add_field(name, DataType.VARCHAR, max_length=MAX_ID_BYTES)
    for name in ("readers", "facets", "text"):
        schema.add_field(name, DataType.VARCHAR, max_length=_LONGEST_STRING)
    return schema


def _entity(row: IndexRow) -> dict[str, Any]:
    return {
        "id": row.id,
        "vector": np.frombuffer(row.vector, "<f4").tolist(),
        "terms": unpack(row.terms),
        "source": row.source,
        "source_token": filters.token(row.source),
        "doc_id": row.doc_id,
        "readers": filters.readers_field(row.readers, row.rule),
        "facets": filters.facets_field(row.metadata),
        "text": row.words.encode()[:_LONGEST_STRING].decode(errors="ignore"),  # Milvus counts bytes
    }


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except MilvusException as error:
        raise TransientError(f"Milvus is not available: {str(error.message).splitlines()[0]}") from error
    except (grpc.RpcError, OSError) as error:
        raise TransientError(f"Milvus is not available: {' '.join(describe(error).split())}") from error
