"""CocoIndex over sqlite-vec (it has no Milvus target), with memoised and batched embedding."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

import aiohttp
import cocoindex as coco
import numpy as np
import orjson
import sqlite_vec
from cocoindex.connectors import localfs, sqlite
from cocoindex.ops.text import RecursiveSplitter
from cocoindex.resources.id import IdGenerator
from cocoindex.resources.schema import VectorSchema
from commands import SETTINGS, serve
from numpy.typing import NDArray

HOME = Path(SETTINGS["home"])
DATABASE = coco.ContextKey[sqlite.ManagedConnection]("database")
splitter = RecursiveSplitter()
live_updates = []


@dataclass
class Row:
    id: int
    path: str
    text: str
    embedding: Annotated[NDArray, VectorSchema(dtype=np.dtype(np.float32), size=SETTINGS["embedder"]["dimensions"])]


@cache
def session(_loop: object) -> aiohttp.ClientSession:
    return aiohttp.ClientSession()


async def request_vectors(texts: list[str]) -> list[NDArray]:
    url, body = SETTINGS["embedder"]["url"] + "/embeddings", {"model": "hashed", "input": texts}
    async with session(asyncio.get_running_loop()).post(url, json=body) as response:
        return [np.array(item["embedding"], np.float32) for item in orjson.loads(await response.read())["data"]]


@coco.fn.as_async(batching=True, max_batch_size=64)
async def embed_in_batches(texts: list[str]) -> list[NDArray]:
    return await request_vectors(texts)


@coco.fn(memo=True)
async def embed(text: str) -> NDArray:
    return await embed_in_batches(text)


@coco.lifespan
async def lifespan(builder: coco.EnvironmentBuilder) -> AsyncIterator[None]:
    builder.settings.db_path = HOME / "state"
    with sqlite3.connect(HOME / "index.db") as connection:
        connection.execute("PRAGMA journal_mode = WAL")  # so that searches and writes do not wait for each other
    builder.provide(DATABASE, sqlite.connect(HOME / "index.db", load_vec=True))
    yield


@coco.fn
async def index_chunk(text: str, path: str, ids: IdGenerator, table: sqlite.TableTarget[Row]) -> None:
    table.declare_row(row=Row(await ids.next_id(text), path, text, await embed(text)))


@coco.fn(memo=True)
async def index_file(file: localfs.File, table: sqlite.TableTarget[Row]) -> None:
    chunks = splitter.split(await file.read_text(), chunk_size=1000, chunk_overlap=0, language="markdown")
    await coco.map(index_chunk, [chunk.text for chunk in chunks], str(file.file_path.path), IdGenerator(), table)


@coco.fn
async def index_folder(folder: Path) -> None:
    table = await sqlite.mount_table_target(
        DATABASE,
        "chunks",
        await sqlite.TableSchema.from_class(Row, primary_key=["id"]),
        virtual_table_def=sqlite.Vec0TableDef(auxiliary_columns=["path", "text"]),
    )
    await coco.mount_each(index_file, localfs.walk_dir(folder, recursive=True, live=True).items(), table)


app = coco.App(coco.AppConfig(name="docs"), index_folder, folder=HOME / "docs")


async def catch_up(_paths: list[str] | None) -> None:
    await app.update()


async def go_live() -> None:
    live_updates.append(asyncio.ensure_future(app.update(live=True)))
    await asyncio.sleep(5)  # its first scan


def changed() -> None:
    """It watches."""


@cache
def reader() -> sqlite3.Connection:
    connection = sqlite3.connect(HOME / "index.db")
    connection.enable_load_extension(True)
    sqlite_vec.load(connection)
    return connection


async def search(text: str) -> list[str]:
    (vector,) = await request_vectors([text])
    rows = reader().execute("SELECT text FROM chunks WHERE embedding MATCH ? AND k = 10", [vector.tobytes()])
    return [text for (text,) in rows]


asyncio.run(serve(catch_up, go_live, changed, search))
