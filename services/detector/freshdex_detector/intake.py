"""Picks the lane for a source's changes: a burst goes to bulk, and a lone edit does not."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from freshdex.domain import Lane
from freshdex.runtime.context import Runtime

_BURST = 12
_LIVE_PER_SECOND = 8.0
_TAIL = 2
_QUIET = 0.03


class BurstGate:
    """Lets through as many changes as people make by hand."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._allowance = float(_BURST)
        self._topped_up_at = clock()

    def live(self, ids: Sequence[str]) -> set[str]:
        """Changes in one folder pass or wait together, the quietest folder first."""
        now = self._clock()
        self._allowance = min(_BURST, self._allowance + (now - self._topped_up_at) * _LIVE_PER_SECOND)
        self._topped_up_at = now
        folders = defaultdict[str, list[str]](list)
        for doc_id in ids:
            folders[doc_id.rpartition("/")[0]].append(doc_id)
        live = set[str]()
        for siblings in sorted(folders.values(), key=len):
            if len(siblings) > self._allowance:
                break
            self._allowance -= len(siblings)
            live.update(siblings)
        return live


class Intake:
    def __init__(self, runtime: Runtime, source: str) -> None:
        self._runtime = runtime
        self._source = source
        self._lane = runtime.config.sources[source].lane("")
        self._gate = BurstGate()
        self._tail = deque[str](maxlen=_TAIL)
        self._bursting = asyncio.Event()
        runtime.supervisor.spawn(f"burst-tail-{source}", self._promote_tails)

    async def submit(self, touched: Sequence[str], missing: Sequence[str] = (), *, trigger: str) -> None:
        """`touched` has the oldest change first."""
        live = self._gate.live([*touched, *missing])
        bulk = [doc_id for doc_id in touched if doc_id not in live]
        for lane, ids in (
            (self._lane, list(live)),
            (Lane.REMOVAL, [doc_id for doc_id in missing if doc_id not in live]),
            (Lane.BULK, bulk),
        ):
            await self._runtime.hint(self._source, ids, lane, trigger=trigger, debounce=True)
        if bulk:
            self._tail.extend(doc_id for doc_id in dict.fromkeys(bulk[-_TAIL:]) if doc_id not in self._tail)
            self._bursting.set()

    async def _promote_tails(self) -> None:
        """An edit made just after a burst looks like part of it, so a burst's last changes are live too."""
        while True:
            await self._bursting.wait()
            self._bursting.clear()
            await asyncio.sleep(_QUIET)
            if not self._bursting.is_set():
                ids = list(self._tail)
                self._tail.clear()
                await self._runtime.hint(self._source, ids, self._lane, trigger="burst", debounce=True)
