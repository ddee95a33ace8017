"""Scores: how rare a query's words are, and how two rankings become one."""

import asyncio
import math
import time

from freshdex.content.terms import Rarity, SparseVector
from freshdex.registry import reads
from freshdex.runtime.context import Runtime

_SAMPLE = 5000
_SECONDS_PER_CHUNK = 0.005
"""A large sample is slow to take and slow to change, so it is kept longer."""
_WORTH_WAITING_FOR = 200


class TermWeights:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._rarity = Rarity([])
        self._expires_at = -math.inf
        self._sampling = asyncio.Lock()

    async def query_vector(self, text: str) -> SparseVector:
        if time.monotonic() > self._expires_at:
            if self._rarity.size < _WORTH_WAITING_FOR:
                await self._sample()
            elif not self._sampling.locked():
                self._runtime.supervisor.start_job("term-sample", self._sample())
        return self._rarity.query_vector(text)

    async def _sample(self) -> None:
        async with self._sampling:
            if time.monotonic() > self._expires_at:
                sample = await reads.sample_terms(self._runtime.db, self._runtime.generation, _SAMPLE)
                self._rarity = await asyncio.to_thread(Rarity, sample)
                self._expires_at = time.monotonic() + len(sample) * _SECONDS_PER_CHUNK


def fuse(lexical: dict[int, float], dense: dict[int, float]) -> dict[int, float]:
    """The mean of both scores, each scaled to between 0 and 1. On a tie, a match of words goes first."""
    best_lexical = max(lexical.values(), default=0.0) or 1.0
    fused = {row: score / best_lexical / 2 for row, score in lexical.items()}
    lowest, highest = min(dense.values(), default=0.0), max(dense.values(), default=0.0)
    for row, score in dense.items():
        scaled = (score - lowest) / (highest - lowest) if highest > lowest else 1.0
        fused[row] = fused.get(row, 0.0) + scaled / 2
    return dict(sorted(fused.items(), key=lambda item: -item[1]))
