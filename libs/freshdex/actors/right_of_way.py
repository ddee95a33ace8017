"""Lets a live edit have the processor, which no order of mailboxes can give it."""

import asyncio
import time

_HEAD_START = 0.06
_LONGEST_STOP = 0.4


class RightOfWay:
    """Bulk work stands still for a moment when a live edit begins a step, and for at most half of the time."""

    def __init__(self) -> None:
        self._since = self._until = 0.0

    def claim(self) -> None:
        now = time.monotonic()
        if now > self._until + _HEAD_START / 2:
            if now < self._until + (self._until - self._since):
                return
            self._since = now
        self._until = min(now + _HEAD_START, self._since + _LONGEST_STOP)

    async def give(self) -> None:
        while (remaining := self._until - time.monotonic()) > 0:
            await asyncio.sleep(remaining)
