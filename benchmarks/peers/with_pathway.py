"""Pathway's streaming index. It is in memory only, since its Milvus writer needs a licence key."""

import asyncio
import http.client
import threading
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import orjson
import pathway as pw
from commands import SETTINGS, serve
from pathway.engine import BruteForceKnnMetricKind
from pathway.stdlib.indexing import BruteForceKnn, DataIndex

FOLDER = Path(SETTINGS["home"], "docs")
EMBEDDER = urlsplit(SETTINGS["embedder"]["url"])
COMMIT_MS = 10
CHUNK = 1000

vectors: dict[str, np.ndarray] = {}
indexed_files: dict[str, int] = {}


class Query(pw.Schema):
    text: str


@cache
def connection(port: int, _thread: int) -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", port)


def post(port: int, path: str, body: object) -> object:
    client = connection(port, threading.get_ident())
    client.request("POST", path, orjson.dumps(body), {"Content-Type": "application/json"})
    return orjson.loads(client.getresponse().read())


@pw.udf(max_batch_size=64)
def embed(texts: list[str]) -> list[np.ndarray]:
    if new := [text for text in texts if text not in vectors]:
        answer = post(EMBEDDER.port, f"{EMBEDDER.path}/embeddings", {"model": "hashed", "input": new})
        vectors.update((text, np.array(item["embedding"])) for text, item in zip(new, answer["data"], strict=True))
    return [vectors[text] for text in texts]


@pw.udf
def split(data: bytes) -> list[str]:
    chunks = [""]
    for paragraph in data.decode(errors="replace").split("\n\n"):
        if chunks[-1] and len(chunks[-1]) + len(paragraph) > CHUNK:
            chunks.append("")
        chunks[-1] += paragraph + "\n\n"
    return chunks


@cache
def start() -> None:
    """Only the process that is told to index runs the pipeline."""
    files = pw.io.fs.read(FOLDER, format="binary", with_metadata=True, autocommit_duration_ms=COMMIT_MS)
    chunks = files.select(path=pw.this._metadata["path"].as_str(), text=split(pw.this.data)).flatten(pw.this.text)
    chunks = chunks.with_columns(vector=embed(pw.this.text))
    nearest = BruteForceKnn(
        chunks.vector,
        None,
        dimensions=SETTINGS["embedder"]["dimensions"],
        reserved_space=1000,
        metric=BruteForceKnnMetricKind.COS,
    )
    queries, respond = pw.io.http.rest_connector(
        "127.0.0.1", SETTINGS["port"], schema=Query, autocommit_duration_ms=COMMIT_MS, delete_completed_queries=False
    )
    queries = queries.with_columns(vector=embed(pw.this.text))
    respond(DataIndex(chunks, nearest).query_as_of_now(queries.vector, 10).select(result=pw.right.text))
    pw.io.subscribe(
        chunks.select(pw.this.path), lambda key, row, time, is_addition: indexed_files.update({row["path"]: time})
    )
    options = {"monitoring_level": pw.MonitoringLevel.NONE, "default_logging": False}
    threading.Thread(target=pw.run, kwargs=options, daemon=True).start()


async def catch_up(_paths: list[str] | None) -> None:
    start()
    expected = len(list(FOLDER.rglob("*.md")))
    while len(indexed_files) < expected:
        await asyncio.sleep(0.01)


def go_live() -> None:
    """It always is."""


def changed() -> None:
    """It polls."""


def search(text: str) -> object:
    return post(SETTINGS["port"], "/", {"text": text}) or []


asyncio.run(serve(catch_up, go_live, changed, search))
