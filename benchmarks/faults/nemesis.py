"""The faults. They overlap, apart from a restore."""

import asyncio
import itertools
import os
import random
import shutil
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing, suppress

import nats
import psutil
from aiohttp import web
from pymilvus import MilvusClient, MilvusException

from benchmarks.consistency import Trial
from benchmarks.faults.audit import Excuses
from benchmarks.faults.caller import LONGEST_OUTAGE, Caller
from benchmarks.faults.cluster import REPLICAS, SERVERS, SERVICES, Cluster
from benchmarks.faults.rigged import COMMITS, PAST_A_LEASE, STEPS
from benchmarks.history import clock
from freshdex.testing.embedder import HashingEmbedder
from tests.support.cms import Cms
from tests.support.command import run
from tests.support.waiting import eventually

WEIGHTS = {
    "kill_a_service": 8,
    "kill_a_server": 4,
    "crash_at_a_step": 12,
    "freeze_a_worker": 2,
    "freeze_before_a_commit": 2,
    "cut_a_link": 12,
    "slow_a_link": 8,
    "wipe_the_streams": 4,
    "wipe_a_collection": 4,
    "restore_a_backup": 0.5,
    "fill_the_disk": 1,
    "skew_a_clock": 12,
    "spoil_the_source": 14,
    "spoil_an_embedder": 14,
}
_SKEWS = (-86400, -3600, -20, 20, 3600, 86400)


async def _ignore(_error: Exception) -> None:
    pass


class Nemesis:
    def __init__(
        self, cluster: Cluster, trial: Trial, embedders: Sequence[HashingEmbedder], excuses: Excuses, seed: int
    ) -> None:
        self.counts = Counter[str]()
        self.sprung = set[str]()
        self._cluster, self._trial, self._embedders, self._excuses = cluster, trial, embedders, excuses
        self._cms = trial.cms
        self._chance = random.Random(seed)
        self._points = [f"die {moment} {step}" for step in STEPS for moment in ("before", "after")]
        self._chance.shuffle(self._points)
        self._commits = itertools.cycle(COMMITS)
        self._backup = cluster.home / "backup"

    async def run(self, kinds: Collection[str], faults: int, pause: float) -> None:
        """Each kind comes at least once, if there is room."""
        deck = [*kinds, *self._chance.choices(list(kinds), [WEIGHTS[kind] for kind in kinds], k=faults)][:faults]
        self._chance.shuffle(deck)
        await self._back_up()
        async with asyncio.TaskGroup() as group:
            for kind in deck:
                self.counts[f"faults: {kind.replace('_', ' ')}"] += 1
                self._note(kind)
                fault = group.create_task(getattr(self, kind)())
                if kind == "restore_a_backup":
                    await fault
                await asyncio.sleep(self._chance.uniform(0, 2 * pause))

    async def kill_a_service(self) -> None:
        self._kill(self._chance.choice(SERVICES))

    async def kill_a_server(self) -> None:
        self._kill(self._chance.choice(SERVERS))

    async def crash_at_a_step(self) -> None:
        """In turn, and a step that nobody reached is the next again."""
        self._points.append(point := self._points.pop(0))
        if not await self._trap(point):
            self._points.remove(point)
            self._points.insert(0, point)

    async def freeze_a_worker(self) -> None:
        with suppress(psutil.Error, IndexError), self._excuses.late_requests.during():
            (worker := self._chance.choice(self._cluster.processes("worker"))).suspend()
            await asyncio.sleep(PAST_A_LEASE)
            worker.resume()

    async def freeze_before_a_commit(self) -> None:
        """Whatever the worker is about to commit is out of date when it wakes."""
        with self._excuses.late_requests.during():
            await self._trap(f"freeze before {next(self._commits)}")
            self._trial.edit_all(random.Random(len(self._cms.log)))
            await asyncio.sleep(PAST_A_LEASE)

    async def cut_a_link(self) -> None:
        self._chance.choice(list(self._cluster.links.values())).cut()

    async def slow_a_link(self) -> None:
        (link := self._chance.choice(list(self._cluster.links.values()))).delay = 0.1
        await asyncio.sleep(1.5)
        link.delay = 0.0

    async def wipe_the_streams(self) -> None:
        with suppress(nats.errors.Error, OSError, TimeoutError):  # it may just have been killed
            async with await nats.connect(
                self._cluster.servers.nats, allow_reconnect=False, error_cb=_ignore
            ) as client:
                for stream in await client.jetstream().streams_info():
                    await client.jetstream().delete_stream(stream.config.name)

    async def wipe_a_collection(self) -> None:
        def wipe(share: float) -> None:
            with (
                suppress(MilvusException),
                closing(MilvusClient(self._cluster.servers.milvus, dedicated=True)) as client,
            ):
                if names := sorted(client.list_collections(timeout=5)):
                    client.drop_collection(names[int(share * len(names))], timeout=5)

        await asyncio.to_thread(wipe, self._chance.random())

    async def restore_a_backup(self) -> None:
        """As the manual says. The backup is as old as the last restore."""
        cluster = self._cluster

        async def restored() -> bool:
            return (
                await cluster.postgres_tool("psql", "--command", "DROP SCHEMA IF EXISTS freshdex CASCADE")
                and await cluster.postgres_tool("pg_restore", self._backup)
                and not (await run("migrate", "--restored", cwd=cluster.home))[0]
            )

        with self._excuses.withheld.during(), self._excuses.forgotten.during():
            await cluster.stop_services()
            await eventually(restored, LONGEST_OUTAGE)
            await cluster.start_services()
            await eventually(self._serves_all, LONGEST_OUTAGE)
        await self._back_up()

    async def fill_the_disk(self) -> None:
        """And takes whatever is freed meanwhile."""
        filler, deadline = self._cluster.disk / "filler", time.monotonic() + 4
        with self._excuses.withheld.during(), filler.open("ab") as file:
            while time.monotonic() < deadline:
                with suppress(OSError):
                    os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), shutil.disk_usage(filler.parent).free)
                await asyncio.sleep(0.05)
            filler.unlink(missing_ok=True)

    async def skew_a_clock(self) -> None:
        """A service's, or the source's. It jumps, and jumps back."""
        replica, offset = self._chance.choice([*REPLICAS, None]), self._chance.choice(_SKEWS)
        for seconds, stay in ((offset, 8), (0, 0)):
            if replica:
                self._cluster.set_clock(replica, seconds)
            else:
                self._cms.clock_offset = seconds
            await asyncio.sleep(stay)

    async def spoil_the_source(self) -> None:
        await self._spoil(self._cms, self._chance.choice((500, 401, 404, 429, None)))

    async def spoil_an_embedder(self) -> None:
        await self._spoil(self._chance.choice(self._embedders), self._chance.choice((500, 401, 429, None)))

    async def _spoil(self, server: Cms | HashingEmbedder, status: int | None) -> None:
        self._note(f"  with {status or 'a hang'}")

        async def answer(*_: object) -> web.Response | None:
            if status is None:
                return await asyncio.sleep(3)
            return web.Response(status=status, headers={"Retry-After": "1"} if status == 429 else None)

        server.intercept = answer
        await asyncio.sleep(1.5)
        server.intercept = None

    async def _trap(self, point: str) -> bool:
        self._note(f"  {point}")
        (file := self._cluster.traps / point).touch()
        deadline = time.monotonic() + 20
        while file.exists() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        try:
            file.unlink()
        except FileNotFoundError:
            self.sprung.add(point)
            return True
        self.counts["traps that nobody reached"] += 1
        return False

    async def _back_up(self) -> None:
        dump = "pg_dump", "--format", "custom", "--schema", "freshdex", "--file", self._backup
        await eventually(lambda: self._cluster.postgres_tool(*dump), LONGEST_OUTAGE)

    async def _serves_all(self) -> bool:
        return (await Caller(self._cluster).status())["coverage"] == 1

    def _note(self, what: str) -> None:
        with (self._cluster.home / "logs" / "faults.log").open("a") as log:
            print(clock(time.time()), what, file=log)

    def _kill(self, name: str) -> None:
        self._note(f"  {name}")
        with suppress(psutil.Error, IndexError):
            self._chance.choice(self._cluster.processes(name)).kill()
