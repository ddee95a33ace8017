"""Drops what retired generations leave, and erases deleted text: on time, and on an operator's word."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import structlog

from freshdex.errors import ConflictError
from freshdex.index.milvus import Server
from freshdex.registry import erasure, generations, health, history, limits, sweeps
from freshdex.registry.database import Connection
from freshdex.runtime.context import Runtime
from freshdex.runtime.follower import Follower
from freshdex.sources import Retaining
from freshdex.telemetry import metrics
from freshdex.telemetry.traces import span
from freshdex_reconciler import collector, retention, subscriptions
from freshdex_reconciler.auditor import Auditor
from freshdex_reconciler.reclaim import reclaim

log = structlog.get_logger()

_UNTIL_REPLICAS_KNOW = 1.0
_WRITES_IN_FLIGHT = 1.0
_LOOK_FOR_STRAYS = 60.0
_SHARE_OF_TIME = 0.05
_SHORTEST_REST = 5.0


class Janitor:
    def __init__(self, runtime: Runtime, auditors: Follower[Auditor]) -> None:
        self._runtime = runtime
        self._db = runtime.db
        self._auditors = auditors
        self._aliased = ""
        self._tidied_at = time.monotonic()
        self._rests_until = time.monotonic() + _SHORTEST_REST

    def start(self) -> None:
        supervisor, bus = self._runtime.supervisor, self._runtime.bus
        supervisor.every(0.25, "alias", self._follow_with_alias)
        supervisor.every(1.0, "janitor", self._do_what_is_due)
        supervisor.spawn("tidy-requests", partial(bus.carry_out, "reconciler.tidy", lambda _: self._tidy()))
        supervisor.spawn("purge-requests", partial(bus.carry_out, "reconciler.purge", self._purge))

    async def _follow_with_alias(self) -> None:
        if self._runtime.generations.serving.collection != self._aliased:
            await self._move_alias()

    async def _move_alias(self) -> None:
        await self._runtime.generations.refresh()
        serving = self._runtime.generations.serving
        await (await self._auditors.of(serving)).index.take_alias(serving.alias)
        self._aliased = serving.collection

    async def _do_what_is_due(self) -> None:
        db, active, erase_after = self._db, self._runtime.generations.active, self._runtime.config.erase_after
        for key in active.keys() & await generations.past_retention(db):
            with suppress(ConflictError):  # another replica was first
                await generations.retire(db, active[key], "the end of its retention")
        if await erasure.retired_undropped(db) or time.monotonic() - self._tidied_at > _LOOK_FOR_STRAYS:
            await self._tidy()
        if (began := time.monotonic()) > self._rests_until and await erasure.with_residue(db, erase_after):
            try:
                async with self._turn() as turn:
                    await self._reclaim(turn, erase_after)
            finally:
                self._rests_until = time.monotonic() + max(_SHORTEST_REST, (time.monotonic() - began) / _SHARE_OF_TIME)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Connection]:
        """One replica at a time, since each takes a collection that is being filled for a stray."""
        async with sweeps.exclusively(self._db, "janitor", "") as turn:
            await self._runtime.generations.refresh()
            yield turn

    async def _tidy(self) -> None:
        async with self._turn():
            await self._drop_unused()

    async def _drop_unused(self) -> None:
        if retired := await erasure.retired_undropped(self._db):
            await asyncio.sleep(_UNTIL_REPLICAS_KNOW)
        await self._drop_strays()
        for key in retired:
            await self._runtime.bus.drop_queues(key, self._runtime.sources)
            await erasure.drop_generation(self._db, key)

    async def _drop_strays(self) -> None:
        """Milvus is listed first, since a generation is in the registry before it has a collection."""
        server = Server(self._runtime.config.servers)
        found = await asyncio.to_thread(server.collections)
        await self._move_alias()
        known = self._runtime.generations
        in_use = {one.collection for one in known.active.values()}
        for name in found:
            if name.startswith(f"{known.serving.alias}_g") and name not in in_use:
                await asyncio.to_thread(server.drop, name)
        self._tidied_at = time.monotonic()

    async def _reclaim(self, turn: Connection, older_than: float) -> list[dict[str, str]]:
        active, done = self._runtime.generations.active, []
        for key in sorted(active.keys() & await erasure.with_residue(self._db, older_than)):
            generation = active[key]
            with span("reclaim", {"generation": generation.name}):
                method = await reclaim(self._runtime, turn, generation, (await self._auditors.of(generation)).index)
            log.info("deleted text erased", generation=generation.name, method=method)
            metrics.erasures.add(1, {"method": method})
            done.append({"generation": generation.name, "method": method})
        if done:
            await asyncio.sleep(_UNTIL_REPLICAS_KNOW)
        await self._drop_strays()
        return done

    async def _purge(self, request: dict[str, Any]) -> object:
        db, source, is_whole = self._db, request["source"], request["all"]
        if request["for_good"] and source in self._runtime.sources:
            raise ConflictError(f"the services disagree on whether {source} is configured: let their rollout end")
        left_behind = (await health.left_behind(db, list(self._runtime.sources))).get(source)
        async with self._turn() as turn:
            started_at = await db.now()
            if is_whole:
                await limits.set_paused(db, source, True, request["by"])
                await subscriptions.end(self._runtime, source)
                await erasure.withdraw_source(db, source)
            await asyncio.sleep(_WRITES_IN_FLIGHT)
            await self._drop_unused()
            for generation in await self._runtime.generations.refresh():
                await collector.collect(self._runtime, generation, (await self._auditors.of(generation)).index, 0.0)
            vectors = await erasure.erase_unused_vectors(db, await db.now())
            documents, events = await erasure.forget_deleted(db, source)
            if is_whole:
                events += await erasure.forget_source(db, source, for_good=request["for_good"])
            collections = await self._reclaim(turn, 0.0)
            await erasure.vacuum(db)
            if is_whole and isinstance(kind := self._runtime.sources.get(source), Retaining):
                await retention.release(self._runtime, source, kind)
        counts = {"all": is_whole, "documents": documents, "vectors": vectors, "history_events": events}
        await history.note_action(db, source or "", "purge", request["by"], **counts)
        times = {"started_at": started_at, "finished_at": await db.now()}
        return counts | times | {"source": source, "collections": collections, "left_behind": left_behind}
