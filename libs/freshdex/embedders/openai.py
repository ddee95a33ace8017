"""Any endpoint that speaks OpenAI's embeddings API."""

from collections.abc import Sequence
from typing import Any

import aiohttp
import numpy as np
import orjson

from freshdex.embedders.base import InputRejectedError, Vectors, to_unit_length
from freshdex.embedders.settings import OpenAISettings
from freshdex.errors import TransientError, describe
from freshdex.webclient import open_session, retry_after


class OpenAIEmbedder:
    special_tokens = 2

    def __init__(self, settings: OpenAISettings, dimensions: int | None) -> None:
        self.batch_size = settings.batch_size
        self.concurrency = settings.concurrency
        self._settings = settings
        self._dimensions = dimensions
        self._options: dict[str, Any] = {"model": settings.model}
        self._session = open_session(timeout=settings.timeout, bearer=settings.api_key)

    def count_tokens(self, text: str) -> int:
        """An estimate, since the API shows no tokenizer: four ASCII characters or one other to a token."""
        ascii_characters = len(text.encode("ascii", "ignore"))
        return -(-ascii_characters // 4) + len(text) - ascii_characters

    async def embed(self, texts: Sequence[str]) -> Vectors:
        options = self._options
        vectors = await self._request(texts, options)
        if self._dimensions and vectors.shape[1] > self._dimensions:
            # Many servers refuse this option, so it is sent only to one that needs it.
            self._options = options | {"dimensions": self._dimensions}
            vectors = await self._request(texts, self._options)
        if self._dimensions and vectors.shape[1] != self._dimensions:
            raise TransientError(
                f"the embedder returns {vectors.shape[1]} dimensions, and the index has {self._dimensions}"
            )
        return to_unit_length(vectors)

    async def close(self) -> None:
        await self._session.close()

    async def _request(self, texts: Sequence[str], options: dict[str, Any]) -> Vectors:
        url = self._settings.url.removesuffix("/embeddings") + "/embeddings"
        try:
            async with self._session.post(
                url, data=orjson.dumps(options | {"input": texts}), headers={"Content-Type": "application/json"}
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientError(f"cannot reach the embedder: {describe(error)}") from error
        if response.status == 200:
            return _read_vectors(body, len(texts))
        if response.status in (401, 403):  # the body may repeat the key
            raise TransientError(f"the embedder answered {response.status}: check api_key under [embedder]")
        problem = f"the embedder answered {response.status}: {' '.join(body[:300].decode(errors='replace').split())}"
        if response.status in (400, 413, 422):
            raise InputRejectedError(problem)
        raise TransientError(problem, retry_after=retry_after(response))


def _read_vectors(body: bytes, count: int) -> Vectors:
    try:
        by_index = {
            item.get("index", position): item["embedding"] for position, item in enumerate(orjson.loads(body)["data"])
        }
        vectors = np.array([by_index[index] for index in range(count)], np.float32)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise TransientError(f"the embedder's answer is not one vector for each of {count} texts") from error
    if len(by_index) != count or vectors.ndim != 2 or not np.isfinite(vectors).all():
        raise TransientError(f"the embedder's answer is not one finite vector for each of {count} texts")
    return vectors
