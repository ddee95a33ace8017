"""Tells changes that people make by hand from a burst."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable

_PER_GROUP = 12
_PER_GROUP_PER_SECOND = 8.0
_ALL_GROUPS = 2
"""How many groups' worth a whole source is allowed."""
_GROUPS_REMEMBERED = 10_000


class _Allowance:
    def __init__(self, size: float, per_second: float, now: float) -> None:
        self.left = self._size = size
        self._per_second = per_second
        self._at = now

    def top_up(self, now: float) -> None:
        self.left = min(self._size, self.left + (now - self._at) * self._per_second)
        self._at = now


class BurstGate:
    """Changes come in groups, such as folders. A busy group is shut out whole, so that a quiet one passes."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._overall = _Allowance(_ALL_GROUPS * _PER_GROUP, _ALL_GROUPS * _PER_GROUP_PER_SECOND, clock())
        self._groups: dict[str, _Allowance] = {}

    def live(self, changes: Iterable[tuple[str, str]]) -> set[str]:
        """Which ids, each given after its group, are live edits."""
        groups = defaultdict[str, set[str]](set)
        for group, doc_id in changes:
            groups[group].add(doc_id)
        now = self._clock()
        self._overall.top_up(now)
        if len(self._groups) > _GROUPS_REMEMBERED:
            self._groups.clear()
        live = set[str]()
        for group, ids in sorted(groups.items(), key=lambda item: len(item[1])):
            if len(ids) > _PER_GROUP:  # plainly a burst, and no reason to doubt a lone change that follows
                break
            if (own := self._groups.get(group)) is None:
                own = self._groups[group] = _Allowance(_PER_GROUP, _PER_GROUP_PER_SECOND, now)
            own.top_up(now)
            if len(ids) <= min(own.left, self._overall.left):
                self._overall.left -= len(ids)
                live |= ids
            # What is refused counts too, so a group stays shut for as long as its burst lasts.
            own.left = max(0.0, own.left - len(ids))
        return live
