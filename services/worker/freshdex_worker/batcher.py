"""Packs the texts of all jobs into requests that the embedder accepts."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from freshdex.actors import Pool, Supervisor
from freshdex.domain import Lane
from freshdex.embedders import BadVectorError, Embedder, InputRejectedError
from freshdex.errors import RefusedError, TransientError
from freshdex.telemetry.traces import link_to, own_trace, span

Outcomes = dict[bytes, bytes | Exception]

_HARMLESS = "hello"
_PAUSE_AFTER_FAILURE = 0.2
_DOUBLE_AFTER = 60.0


@dataclass(slots=True)
class _Batch:
    texts: dict[bytes, str] = field(default_factory=dict)
    tokens: int = 0
    traces: set[str] = field(default_factory=set)
    is_open: bool = True
    """Others may join it for as long as it has to wait anyway."""
    outcomes: Outcomes = field(default_factory=dict)
    done: asyncio.Event = field(default_factory=asyncio.Event)


class _Limit:
    """Texts per request. It grows back, since the texts may get shorter, or the server another limit."""

    def __init__(self, most: int) -> None:
        self._most = self._size = most
        self._since = time.monotonic()

    @property
    def size(self) -> int:
        doublings = int((time.monotonic() - self._since) / _DOUBLE_AFTER)
        return min(self._size << min(doublings, self._most.bit_length()), self._most)

    def shrink(self, size: int) -> None:
        self._size, self._since = min(size, self.size), time.monotonic()


class Batcher:
    def __init__(
        self, supervisor: Supervisor, embedder: Embedder, store: Callable[[dict[bytes, bytes]], Awaitable[None]]
    ) -> None:
        """`store` gets each answer as it comes, so that a later failure loses nothing."""
        self._supervisor = supervisor
        self._embedder = embedder
        self._store = store
        self._pool = Pool(supervisor, "embedder", embedder.concurrency)
        self._limit = _Limit(embedder.batch_size)
        self._newest: dict[Lane, _Batch] = {}
        self._paused_until = 0.0

    async def embed(self, lane: Lane, texts: Mapping[bytes, str]) -> Outcomes:
        """For each key, its vector or the reason that there is none."""
        batches = {key: self._place(lane, key, text) for key, text in texts.items()}
        if traces := own_trace():
            for batch in batches.values():
                batch.traces.update(traces)
        for batch in batches.values():
            await batch.done.wait()
        return {key: batch.outcomes[key] for key, batch in batches.items()}

    def _place(self, lane: Lane, key: bytes, text: str) -> _Batch:
        """Lanes never share a request, so a live edit never waits for bulk texts."""
        embedder, batch = self._embedder, self._newest.get(lane)
        tokens = embedder.count_tokens(text) + embedder.special_tokens if embedder.batch_tokens else 0
        if not (
            batch
            and batch.is_open
            and len(batch.texts) < self._limit.size
            and batch.tokens + tokens <= (embedder.batch_tokens or 0)
        ):
            batch = self._newest[lane] = _Batch()
            self._supervisor.start_job("embedder-batch", self._run(lane, batch))
        batch.texts[key] = text
        batch.tokens += tokens
        return batch

    async def _run(self, lane: Lane, batch: _Batch) -> None:
        batch.outcomes = await self._send(lane, batch)
        batch.done.set()

    async def _send(self, lane: Lane, batch: _Batch) -> Outcomes:
        try:
            embedded = await self._pool.ask(lane, partial(self._call, batch))
            await self._store(embedded)
        except InputRejectedError as error:
            if len(batch.texts) > 1:
                return await self._split(lane, list(batch.texts.items()))
            return dict.fromkeys(batch.texts, await self._blame(lane, error))
        except Exception as error:  # noqa: BLE001 - reported for each text, so that the others go on
            return dict.fromkeys(batch.texts, error)
        return dict(embedded)

    async def _split(self, lane: Lane, texts: list[tuple[bytes, str]]) -> Outcomes:
        size = 1 << ((len(texts) - 1).bit_length() - 1)  # the next lower power of two, as most limits are
        outcomes = await self._send(lane, _Batch(dict(texts[:size])))
        outcomes |= await self._send(lane, _Batch(dict(texts[size:])))
        # One bad text says nothing about the size.
        if not any(isinstance(outcome, InputRejectedError | RefusedError) for outcome in outcomes.values()):
            self._limit.shrink(size)
        return outcomes

    async def _blame(self, lane: Lane, error: InputRejectedError) -> Exception:
        """Neither a glitch nor a wrong model name, which is rejected in the same way, may withdraw a document."""
        if isinstance(error, BadVectorError):
            return error
        try:
            await self._pool.ask(lane, partial(self._call, _Batch({b"": _HARMLESS})))
        except Exception:  # noqa: BLE001 - whatever it is, the text is not shown to be at fault
            return error
        return RefusedError(f"one of its chunks cannot be embedded: {error}")

    async def _call(self, batch: _Batch) -> dict[bytes, bytes]:
        while (pause := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        batch.is_open = False
        if len(texts := batch.texts) > self._limit.size:
            raise InputRejectedError("the limit shrank while these texts waited")
        try:
            with span("embed", {"texts": len(texts)}):
                link_to(batch.traces)
                matrix = await self._embedder.embed(list(texts.values()))
        except InputRejectedError:
            raise
        except TransientError as error:
            pause = max(error.retry_after, _PAUSE_AFTER_FAILURE)
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            raise
        return {key: vector.astype("<f4").tobytes() for key, vector in zip(texts, matrix, strict=True)}
