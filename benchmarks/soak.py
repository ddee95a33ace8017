"""The consistency trial for a long time and with no faults. It fails if anything grows that should stay flat."""

import argparse
import asyncio
import itertools
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import asyncpg
import psutil

from benchmarks.consistency import SOURCE, Trial
from benchmarks.faults.caller import Caller
from benchmarks.faults.cluster import SERVICES, Cluster
from benchmarks.usage import cpu_during
from freshdex.testing.embedder import HashingEmbedder
from tests.support.cms import Cms

_READINGS = 40
_YARDSTICKS = 15
_MOST_GROWTH = 1.25
_LOGS = ("history", "changes")
"""They are kept for days."""

Reading = dict[str, float]


async def read(cluster: Cluster) -> Reading:
    reading: Reading = {}
    for name in (*SERVICES, "milvus_lite", "nats-server"):
        processes = cluster.processes(name)
        reading[f"{name}: MB"] = max(process.memory_info().rss for process in processes) / 1e6
        reading[f"{name}: open files and sockets"] = max(process.num_fds() for process in processes)
        if name in SERVICES:
            reading[f"{name}: tasks"] = max([await cluster.tasks(process) for process in processes])
    connection = await asyncpg.connect(cluster.servers.postgres)
    reading["Postgres: connections"] = await connection.fetchval("SELECT count(*) FROM pg_stat_activity")
    for label, is_log in (("tables", False), ("logs", True)):
        reading[f"Postgres: {label}, MB"] = await connection.fetchval(
            """
            SELECT sum(pg_total_relation_size(relid))::float8 / 1e6 FROM pg_stat_user_tables
            WHERE (relname = ANY($1)) = $2
            """,
            _LOGS,
            is_log,
        )
    await connection.close()
    return reading


async def watch(cluster: Cluster, trial: Trial, seconds: float) -> tuple[float, Reading]:
    """A search's milliseconds, and what tells a slower freshdex from a slower machine."""
    names = (*SERVICES, "milvus_lite", "postgres")
    processes = {f"{name} {process.pid}": process for name in names for process in cluster.processes(name)}
    searches, changes, own, yardsticks = len(trial.exchanges), len(trial.cms.log), time.process_time(), []

    async def take_yardsticks() -> None:
        for _ in range(_YARDSTICKS):
            await asyncio.sleep(seconds / _YARDSTICKS)
            started = time.thread_time()
            sorted(map(str, range(20_000)))
            yardsticks.append(time.thread_time() - started)

    _, cpu = await cpu_during(processes, take_yardsticks())
    spent = {name: sum(used for one, used in cpu.items() if one.split()[0] == name) for name in names}
    spent["the trial"] = time.process_time() - own
    changes = len(trial.cms.log) - changes
    return 1000 * median(one.answered_at - one.sent_at for one in trial.exchanges[searches:]), {
        "a fixed task: CPU ms": 1000 * median(yardsticks),
        "the machine: % busy": psutil.cpu_percent(),
        **{f"{name}: CPU ms a change": 1000 * used / changes for name, used in spent.items()},
    }


def by_quarter(readings: list[Reading]) -> dict[str, list[float]]:
    quarters = list(itertools.batched(readings, _READINGS // 4, strict=True))
    return {name: [median(one[name] for one in quarter) for quarter in quarters] for name in readings[0]}


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-erasure", action="store_true", help="leave erase_after at its default of a day")
    options = parser.parse_args()
    erasure = {} if options.no_erasure else {"erase_after": "60s"}
    may_grow = ["Postgres: logs, MB", *(["Postgres: tables, MB"] if options.no_erasure else [])]
    readings, circumstances = [], []
    with tempfile.TemporaryDirectory() as scratch:
        async with Cms.running() as cms, HashingEmbedder.running() as embedder:
            trial, home = Trial(cms, options.seed, rest=0.2), Path(scratch)
            source = {"kind": "http", "url": cms.url} | SOURCE
            tables = {"": erasure, "embedder": embedder.settings, "sources.docs": source}
            async with Cluster.running(home, home, tables, None) as cluster, asyncio.TaskGroup() as group:
                await (api := Caller(cluster)).settle()
                load = group.create_task(trial.run(api, sys.maxsize, clients=1))
                for _ in range(_READINGS):
                    search, around = await watch(cluster, trial, 60 * options.minutes / _READINGS)
                    readings.append(reading := await read(cluster) | {"search: ms": search})
                    circumstances.append({name: reading.pop(name) for name in may_grow} | around)
                load.cancel()
    judged = by_quarter(readings)
    print(f"{len(cms.log):,} changes and {len(trial.exchanges):,} searches. The median of each quarter:")
    for title, rows in (("Must stay flat", judged), ("Not judged", by_quarter(circumstances))):
        print(f"\n{title}")
        for name, medians in rows.items():
            print(f"{name:<40}", *(f"{value:>8.1f}" for value in medians))
    grown = [f"grew: {name}" for name, (_warm_up, second, _, last) in judged.items() if last > _MOST_GROWTH * second]
    sys.exit("\n".join(trial.check() + grown) or 0)


if __name__ == "__main__":
    asyncio.run(main())
