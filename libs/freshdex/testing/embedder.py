"""An OpenAI-compatible embedder that hashes words into vectors and counts what it is sent."""

import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Self

import numpy as np
import orjson
from aiohttp import web

from freshdex.embedders.base import Vectors, to_unit_length
from freshdex.testing.loopback import on_loopback

Interceptor = Callable[[list[str]], Awaitable[web.Response | None]]


def hashed_vectors(texts: list[str], dimensions: int) -> Vectors:
    """Texts that share words are close, so a search for a text's words finds it."""
    vectors = np.full((len(texts), dimensions), 1e-3, np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        vector[[zlib.crc32(word.encode()) % dimensions for word in set(re.findall(r"\w+", text.lower()))]] = 1
    return to_unit_length(vectors)


class HashingEmbedder:
    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.url = ""
        self.texts: list[str] = []
        """Every text that was answered with a vector."""
        self.intercept: Interceptor | None = None
        """Sees each request first. It may wait, and it may answer in the embedder's place."""

    @classmethod
    @asynccontextmanager
    async def running(cls, dimensions: int = 384) -> AsyncIterator[Self]:
        embedder = cls(dimensions)
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/v1/embeddings", embedder._embed)
        async with on_loopback(app) as address:
            embedder.url = f"{address}/v1"
            yield embedder

    @property
    def settings(self) -> dict[str, str | int]:
        """The `[embedder]` table that uses it."""
        return {"kind": "openai", "url": self.url, "model": "hashed-words", "dimensions": self.dimensions}

    async def _embed(self, request: web.Request) -> web.Response:
        body = orjson.loads(await request.read())
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if self.intercept and (answer := await self.intercept(texts)) is not None:
            return answer
        self.texts += texts
        vectors = hashed_vectors(texts, body.get("dimensions") or self.dimensions)
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        reply = {
            "object": "list",
            "model": body["model"],
            "data": data,
            "usage": {"prompt_tokens": 0, "total_tokens": 0},
        }
        return web.Response(
            body=orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), content_type="application/json"
        )
