from contextlib import asynccontextmanager

import numpy as np
import pytest
from aiohttp import web

from freshdex.embedders import LocalSettings, OpenAISettings, open_embedder
from freshdex.errors import TransientError
from freshdex.testing.embedder import HashingEmbedder


@asynccontextmanager
async def remote(answer=None, dimensions=2):
    async def intercept(_texts):
        return answer

    async with HashingEmbedder.running(dimensions=8) as server:
        server.intercept = intercept
        embedder = await open_embedder(OpenAISettings(**server.settings), dimensions)
        try:
            yield embedder
        finally:
            await embedder.close()


def vectors(*rows):
    return web.json_response({"data": [{"index": index, "embedding": row} for index, row in rows]})


async def test_the_local_model_puts_a_question_near_its_answer_whatever_else_is_in_the_batch():
    embedder = await open_embedder(LocalSettings(), 384)
    texts = ["How do I get my money back?", "Refunds are paid within 45 days.", "Penguins live on ice. " * 400]
    question, answer, other = await embedder.embed(texts)
    assert question @ answer > question @ other + 0.2
    assert np.array_equal((await embedder.embed(texts[:1]))[0], question)
    assert embedder.count_tokens(texts[2]) == 2000


async def test_vectors_are_put_in_order_and_made_unit_length():
    async with remote(vectors((1, [0, 5]), (0, [3, 4]))) as embedder:
        np.testing.assert_allclose(await embedder.embed(["a", "b"]), [[0.6, 0.8], [0, 1]], rtol=1e-6)


async def test_a_model_that_can_shorten_its_vectors_is_asked_to():
    async with remote(dimensions=4) as embedder:
        assert (await embedder.embed(["a"])).shape == (1, 4)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: vectors((0, [1, 0])), "one vector for each"),
        (lambda: vectors((0, [1, 0]), (1, [1, None])), "one finite vector"),
        (lambda: vectors((0, [1]), (1, [1])), "returns 1 dimensions, and the index has 2"),
        (lambda: web.Response(text="<html>"), "one vector for each"),
        (lambda: web.Response(status=401, text="bad key sk-1"), "answered 401: check api_key under .embedder.$"),
    ],
)
async def test_a_wrong_answer_is_never_stored(answer, message):
    async with remote(answer()) as embedder:
        with pytest.raises(TransientError, match=message):
            await embedder.embed(["a", "b"])


async def test_retry_after_is_passed_on():
    async with remote(web.Response(status=429, headers={"Retry-After": "7"})) as embedder:
        with pytest.raises(TransientError) as raised:
            await embedder.embed(["a"])
    assert raised.value.retry_after == 7
