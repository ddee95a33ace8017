"""Vectors for text, from the cache where it has them and from the embedder where not."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from freshdex.actors import Pool
from freshdex.domain import Lane
from freshdex.embedders import Embedder, InputRejectedError
from freshdex.errors import TransientError
from freshdex.registry import vectors
from freshdex.runtime.context import Runtime
from freshdex.telemetry import metrics
from freshdex.telemetry.traces import tracer

Outcomes = dict[bytes, bytes | Exception]

_PAUSE_AFTER_FAILURE = 0.2


class VectorCache:
    def __init__(self, runtime: Runtime, embedder: Embedder) -> None:
        self._runtime = runtime
        self._embedder = embedder
        self._pool = Pool(runtime.supervisor, "embedder", embedder.concurrency)
        self._in_flight: dict[bytes, asyncio.Future[Outcomes]] = {}
        self._paused_until = 0.0

    async def get(self, lane: Lane, texts: Mapping[bytes, str]) -> Outcomes:
        """For each key, its vector or the reason that there is none."""
        shared = {key: self._in_flight[key] for key in texts if key in self._in_flight}
        own = {key: text for key, text in texts.items() if key not in shared}
        # Announced before the cache is read, so that no two jobs both miss it and both embed.
        announced: asyncio.Future[Outcomes] = asyncio.get_running_loop().create_future()
        self._in_flight.update(dict.fromkeys(own, announced))
        outcomes: Outcomes = {}
        try:
            outcomes |= await vectors.cached(self._runtime.db, own.keys())
            metrics.embeddings.add(len(outcomes) + len(shared), {"outcome": "saved"})
            missing = [(key, text) for key, text in own.items() if key not in outcomes]
            size = self._embedder.batch_size
            batches = (missing[start : start + size] for start in range(0, len(missing), size))
            for embedded in await asyncio.gather(*(self._embed(lane, batch) for batch in batches)):
                outcomes |= embedded
        finally:
            announced.set_result(dict(outcomes))
            for key in own:
                del self._in_flight[key]
        for key, other in shared.items():
            outcomes[key] = (await asyncio.shield(other)).get(key) or TransientError("embedding was interrupted")
        return outcomes

    async def _embed(self, lane: Lane, batch: list[tuple[bytes, str]]) -> Outcomes:
        texts = dict(batch)
        try:
            embedded = await self._pool.ask(lane, partial(self._call, texts))
            await vectors.store(self._runtime.db, self._runtime.generation, embedded)
        except Exception as error:  # noqa: BLE001 - reported for each text, so that the others go on
            if len(batch) == 1 or not isinstance(error, InputRejectedError):
                return dict.fromkeys(texts, error)
            half = len(batch) // 2
            return await self._embed(lane, batch[:half]) | await self._embed(lane, batch[half:])
        return dict(embedded)

    async def _call(self, texts: dict[bytes, str]) -> dict[bytes, bytes]:
        while (pause := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        try:
            with tracer.start_as_current_span("embed", attributes={"texts": len(texts)}):
                matrix = await self._embedder.embed(list(texts.values()))
        except InputRejectedError:
            raise
        except TransientError as error:
            pause = max(error.retry_after, _PAUSE_AFTER_FAILURE)
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            raise
        metrics.embeddings.add(len(texts), {"outcome": "spent"})
        return {key: vector.astype("<f4").tobytes() for key, vector in zip(texts, matrix, strict=True)}
