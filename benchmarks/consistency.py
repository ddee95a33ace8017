"""Searches while documents are edited, deleted and revoked, and holds each answer against what the source held."""

import argparse
import asyncio
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, get_args

import uvloop

from benchmarks.history import Exchange, Kind, State, Violation, clock, must_be_found, possible_states, violations
from freshdex.testing.embedder import HashingEmbedder
from tests.support.api import Api
from tests.support.cms import Cms
from tests.support.command import Command
from tests.support.toml import write_config

SOURCE = {"feed": "delta", "poll_interval": "500ms", "sweep_interval": "3s"}
"""So that fetches, the feed and sweeps all verify."""

_READERS = ("user:ana", "user:ben", "user:eva")
_STRANGER = "user:zed"
_WRITERS = 3
_CHANGES = {"small edit": 8, "large edit": 3, "revocation": 2, "edit with revocation": 2, "delete": 1}
_SHORT, _LONG = range(2, 9), range(18, 31)
"""Chunks. An edit of more than 16 new ones is written to Milvus before it is shown, and a smaller one after."""


class Trial:
    """The seed fixes what each writer and client does, but not how they interleave."""

    def __init__(self, cms: Cms, seed: int, documents: int = 24, rest: float = 0.0) -> None:
        """`rest` is the seconds between two requests of a client or a writer."""
        self.history: dict[str, list[State]] = {f"doc{number}": [] for number in range(documents)}
        self.exchanges: list[Exchange] = []
        self.counts = Counter[str]()
        self.cms = cms
        self._seed = seed
        self._rest = rest
        self._wordings = itertools.count()
        for number, doc_id in enumerate(self.history):
            self._record(doc_id, self._chunks(doc_id, (_SHORT, _LONG)[number % 2][0]), frozenset(_READERS))

    async def run(self, api: Api, queries: int, clients: int) -> None:
        """The first index must be complete."""
        remaining = iter(range(queries))
        async with asyncio.TaskGroup() as group:
            writers = [group.create_task(self._write(api, number)) for number in range(_WRITERS)]
            await asyncio.wait([group.create_task(self._read(api, remaining)) for _ in range(clients)])
            for writer in writers:
                writer.cancel()

    def check(self, may_be_withheld: Callable[[Exchange], bool] = lambda _: False) -> list[str]:
        """Each violation, with the changes around it."""
        reports = []
        for exchange in self.exchanges:
            states = possible_states(self.history[exchange.target], exchange)
            self.counts["queries that raced a change"] += any(
                exchange.sent_at < state.since or exchange.sent_at < state.acknowledged_at < exchange.answered_at
                for state in states
            )
            self.counts["queries whose document had to be found"] += must_be_found(self.history, exchange)
            self.counts["queries whose document had to be hidden"] += all(
                state.readers.isdisjoint(exchange.request["principals"]) for state in states
            )
            for violation in violations(self.history, exchange):
                if violation.kind != "vanished" or not may_be_withheld(exchange):
                    self.counts[violation.kind] += 1
                    reports.append(self._interleaving(violation, exchange))
        return reports

    def edit_all(self, chance: random.Random) -> None:
        for doc_id in self.history:
            self._change(doc_id, chance, {"small edit": 1})

    async def _write(self, api: Api, number: int) -> None:
        chance, own = random.Random(f"{self._seed} writer {number}"), list(self.history)[number::_WRITERS]
        while True:
            doc_id = chance.choice(own)
            for _ in range(chance.choice((1, 1, 3))):  # a second change may overtake the first
                state = self._change(doc_id, chance, _CHANGES)
                if (notice := chance.choice(("wait", "wait", "hint", "feed"))) != "feed":
                    await api.hint(doc_id, wait=notice == "wait")
                if notice == "wait":
                    state.acknowledged_at = time.time()
                    self.counts["changes acknowledged"] += 1
                await asyncio.sleep(self._rest + chance.uniform(0, 0.1))

    def _change(self, doc_id: str, chance: random.Random, odds: dict[str, int]) -> State:
        last = self.history[doc_id][-1]
        (change,) = chance.choices(list(odds), list(odds.values())) if last.chunks else ["restoration"]
        chunks, readers = list(last.chunks), last.readers
        if change == "delete":
            chunks, readers = [], frozenset()
        if change in ("large edit", "restoration"):
            chunks = self._chunks(doc_id, chance.choice(_LONG if change == "large edit" else _SHORT))
        if change in ("small edit", "edit with revocation"):
            for position in chance.sample(range(len(chunks)), chance.randint(1, min(4, len(chunks)))):
                chunks[position] = self._chunk(doc_id, position)
        if change == "restoration":
            readers = frozenset(_READERS)
        if change.endswith("revocation"):  # and whoever lost it before has it again
            readers = frozenset(_READERS) - {chance.choice(sorted(readers))}
        self.counts[f"changes: {change}"] += 1
        return self._record(doc_id, chunks, readers)

    def _record(self, doc_id: str, chunks: list[str], readers: frozenset[str]) -> State:
        """The source runs in this loop, so it answers nothing between the change and its time."""
        if chunks:
            self.cms.put(doc_id, "\n\n".join(chunks), readers=sorted(readers))
        else:
            self.cms.delete(doc_id)
        states, now = self.history[doc_id], time.time()
        if states:
            states[-1].until = now
        states.append(State(str(len(self.cms.log)), chunks, readers, now))
        return states[-1]

    def _chunks(self, doc_id: str, count: int) -> list[str]:
        return [self._chunk(doc_id, position) for position in range(count)]

    def _chunk(self, doc_id: str, position: int) -> str:
        return f"## Part {position}\n\n{_own_words(doc_id)} wording{next(self._wordings)}"

    async def _read(self, api: Api, remaining: Iterator[int]) -> None:
        for number in remaining:
            chance = random.Random(f"{self._seed} query {number}")
            # Half go to the documents that changed last, since that is where a race would be.
            target = chance.choice(self.cms.log[-_WRITERS:] if chance.random() < 0.5 else list(self.history))
            request = _request(target, chance)
            await asyncio.sleep(self._rest)
            sent_at = time.time()
            answer = await api.ok("POST", "/v1/search", request)
            self.exchanges.append(Exchange(target, request, sent_at, answer, time.time()))
            self.counts.update(f"queries: {name}" for name in request.keys() & {"max_age", "neighbours"})
            self.counts.update({f"queries: {request['mode']}": 1, "results withheld": answer["withheld"]})
            self.counts.update(f"results verified by {one['freshness']['verified_by']}" for one in answer["results"])

    def _interleaving(self, violation: Violation, exchange: Exchange) -> str:
        """In seconds from the sending of the request."""
        zero, states = exchange.sent_at, self.history[violation.doc_id]
        about = {name: value for name, value in exchange.answer.items() if name != "results"}
        lines = [
            ": ".join(violation),
            f"  {exchange.request} was sent at {clock(zero)}",
            f"  {about} was answered at {exchange.answered_at - zero:+.6f}",
        ]
        lines += [
            f"  {state.since - zero:+.6f} version {state.version}, {len(state.chunks)} chunks, "
            f"for {sorted(state.readers)}, acknowledged at {state.acknowledged_at - zero:+.6f}"
            for state in [state for state in states if state.since < exchange.answered_at][-5:]
        ]
        return "\n".join(lines)


def _own_words(doc_id: str) -> str:
    """Enough of them that no hash collision makes another document the closer one."""
    return " ".join(f"{doc_id}x{number}" for number in range(5))


def _request(target: str, chance: random.Random) -> dict[str, Any]:
    request = {
        "query": _own_words(target),
        "mode": chance.choice(("hybrid", "dense", "lexical")),
        "limit": chance.choice((1, 5, 10, 30)),
        "principals": [chance.choice((*_READERS, *_READERS, _STRANGER))],
    }
    if chance.random() < 0.3:
        request["neighbours"] = chance.randint(1, 3)
    if chance.random() < 0.2:
        request["max_age"] = chance.choice((0, 0.2, 1))
    return request


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.consistency", description=__doc__)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        async with Cms.running() as cms, HashingEmbedder.running() as embedder:
            trial = Trial(cms, options.seed)
            source = {"kind": "http", "url": cms.url} | SOURCE
            write_config(scratch, {"embedder": embedder.settings, "sources.docs": source})
            async with Command.running("up", cwd=scratch) as up:
                await up.prints("Ready")
                started = time.monotonic()
                await trial.run(up, options.queries, options.clients)
                print(f"{len(trial.exchanges):,} queries in {time.monotonic() - started:.0f} s")
    reports = trial.check()
    for name in (*sorted(trial.counts.keys() - get_args(Kind)), *get_args(Kind)):
        print(f"{trial.counts[name]:>9,}  {name}")
    if reports:
        sys.exit("\n".join(reports))


if __name__ == "__main__":
    uvloop.run(main())
