"""The consistency trial for a long time and with no faults. It fails if anything grows that should stay flat."""

import argparse
import asyncio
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


async def read(cluster: Cluster) -> dict[str, float]:
    reading: dict[str, float] = {}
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


async def watch(cluster: Cluster, trial: Trial, seconds: float) -> dict[str, float]:
    """Search time, and what tells a slower freshdex from a slower machine."""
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
    return {
        "search: ms": 1000 * median(one.answered_at - one.sent_at for one in trial.exchanges[searches:]),
        "(a fixed task: CPU ms)": 1000 * median(yardsticks),
        "(the machine: % busy)": psutil.cpu_percent(),
    } | {f"({name}: CPU ms a change)": 1000 * used / changes for name, used in spent.items()}


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    readings = []
    with tempfile.TemporaryDirectory() as scratch:
        async with Cms.running() as cms, HashingEmbedder.running() as embedder:
            trial, home = Trial(cms, options.seed, rest=0.2), Path(scratch)
            source = {"kind": "http", "url": cms.url} | SOURCE
            tables = {"": {"erase_after": "60s"}, "embedder": embedder.settings, "sources.docs": source}
            async with Cluster.running(home, home, tables, None) as cluster, asyncio.TaskGroup() as group:
                await (api := Caller(cluster)).settle()
                load = group.create_task(trial.run(api, sys.maxsize, clients=1))
                for _ in range(_READINGS):
                    times = await watch(cluster, trial, 60 * options.minutes / _READINGS)
                    readings.append(await read(cluster) | times)
                load.cancel()
    reports, quarter = trial.check(), _READINGS // 4
    print(f"{len(cms.log):,} changes and {len(trial.exchanges):,} searches. The median of each quarter:")
    for name in readings[0]:
        medians = [median(one[name] for one in readings[at : at + quarter]) for at in range(0, _READINGS, quarter)]
        print(f"{name:<40}", *(f"{value:>8.1f}" for value in medians))
        is_judged = "logs" not in name and not name.startswith("(")
        if is_judged and medians[3] > _MOST_GROWTH * medians[1]:  # the first is for warming up
            reports.append(f"grew: {name}")
    sys.exit("\n".join(reports) or 0)


if __name__ == "__main__":
    asyncio.run(main())
