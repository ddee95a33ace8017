"""The consistency trial on two replicas of each service, under seeded faults and a reindex that never rests."""

import argparse
import asyncio
import itertools
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, nullcontext, suppress
from pathlib import Path

from benchmarks.consistency import SOURCE, Trial
from benchmarks.faults import audit
from benchmarks.faults.audit import HOOKED, Excuses, Receipts
from benchmarks.faults.caller import LONGEST_OUTAGE, Caller
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.nemesis import WEIGHTS, Nemesis
from benchmarks.faults.rigged import SAFEGUARDS, STEPS
from freshdex.testing.embedder import HashingEmbedder
from tests.support.cms import SECRET, Cms
from tests.support.waiting import eventually

_LARGEST_DISK = 4 * 2**30


async def keep_reindexing(api: Caller, excuses: Excuses, counts: Counter[str]) -> None:
    """Each step may be refused, be cut short again and again, or have been carried out although its answer was lost."""
    questions = [{"question": f"doc{number}x0 doc{number}x1", "doc_ids": [f"doc{number}"]} for number in range(8)]
    while True:
        serving = next(one for one in (await api.generations()).values() if one["state"] == "serving")
        promote = "reindex/promote", {"questions": questions}
        start = "reindex/start", {"pipeline": "default" if serving["pipeline"] == "v2" else "v2"}
        for path, body in (start, promote, ("reindex/rollback", None), promote, ("purge", {}), ("reindex/retire", {})):
            await asyncio.sleep(4)
            outcome = "given up"
            with excuses.forgotten.during() if path == "reindex/retire" else nullcontext(), suppress(TimeoutError):
                status, answer = await api.request("POST", f"/v1/{path}", body)
                outcome = "done" if status == 200 and answer.get("promoted", True) else "refused"
            counts[f"{path}: {outcome}"] += 1


async def keep_hooking(api: Caller, hooked: Cms, acknowledged: list[str]) -> None:
    for doc_id in map("hook{}".format, itertools.count()):
        hooked.put(doc_id, f"announced as {doc_id}", readers=[HOOKED])
        await api.hook(HOOKED, doc_id)
        acknowledged.append(doc_id)
        # Only a document that needs a parser has its readers narrowed in a step of their own.
        hooked.put("page", f"<p>{doc_id}</p>", media_type="text/html", readers=[HOOKED, doc_id])
        await api.hook(HOOKED, "page")
        await asyncio.sleep(3)


async def hold_trial(options: argparse.Namespace, home: Path, running: AsyncExitStack) -> list[str]:
    cms, hooked = [await running.enter_async_context(Cms.running()) for _ in range(2)]
    embedders = [await running.enter_async_context(HashingEmbedder.running(size)) for size in (384, 512)]
    receipts = {"default": Receipts(), "v2": Receipts()}
    embedders[0].texts, embedders[1].texts = receipts.values()
    trial, excuses, acknowledged = Trial(cms, options.seed, documents=12, rest=0.05), Excuses(), list[str]()
    tables = {
        "embedder": embedders[0].settings,
        "pipelines.v2.embedder": embedders[1].settings,
        "sources.docs": {"kind": "http", "url": cms.url} | SOURCE,
        f"sources.{HOOKED}": {"kind": "http", "url": hooked.url, "webhook_secret": SECRET, "sweep_interval": "24h"},
    }
    cluster = await running.enter_async_context(Cluster.running(home, options.disk or home, tables, options.without))
    api, nemesis = Caller(cluster), Nemesis(cluster, trial, embedders, excuses, options.seed)
    await api.settle()
    started = time.monotonic()
    async with asyncio.TaskGroup() as group:
        load = [
            group.create_task(trial.run(api, sys.maxsize, clients=2)),
            group.create_task(keep_reindexing(api, excuses, nemesis.counts)),
            group.create_task(keep_hooking(api, hooked, acknowledged)),
        ]
        await nemesis.run(options.kinds, options.faults, options.pause)
        for task in load:
            task.cancel()
    print(f"{len(trial.exchanges):,} searches were answered in {time.monotonic() - started:.0f} s")
    reports = trial.check(lambda exchange: excuses.withheld.overlap(exchange.sent_at, exchange.answered_at))
    reports += audit.embedded_again(trial.exchanges, receipts, excuses)
    crashes = sum(point.startswith("die") for point in nemesis.sprung)
    tally = {"webhooks acknowledged": len(acknowledged), f"crash points reached, of {2 * len(STEPS)}": crashes}
    for name, count in sorted((trial.counts + nemesis.counts + api.counts + Counter(tally)).items()):
        print(f"{count:>9,}  {name}")
    print(*reports, sep="\n", flush=True)

    await eventually(api.is_ready, LONGEST_OUTAGE)
    registry = cluster.servers.postgres
    afterwards = await audit.went_back(registry) + await audit.deleted_in_error(registry, trial.history)
    if stall := await audit.stalled(api, registry):
        afterwards += stall
    else:
        afterwards += await audit.lost_webhooks(api, acknowledged) + await audit.differences(api, trial)
    if not (reports or afterwards):
        await api.ok("POST", "/v1/purge", {})  # with no fault in its way, it must get through
        afterwards += await audit.blocked_by_bulk(api, hooked, embedders)
    if api.counts["answers with status 500"]:
        afterwards.append("failed: some answers had status 500")
    print(*afterwards, sep="\n")
    return reports + afterwards


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--pause", type=float, default=1.5, help="the mean seconds between two")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kinds", nargs="+", choices=WEIGHTS, metavar="KIND", help=f"of {', '.join(WEIGHTS)}")
    parser.add_argument("--disk", type=Path, help="a small, empty file system for the servers, which a fault fills")
    parser.add_argument("--without", choices=SAFEGUARDS, help="takes a safeguard out, so that the trial should fail")
    parser.add_argument("--keep", type=Path, help="a folder for the data and the logs")
    options = parser.parse_args()
    if options.disk and shutil.disk_usage(options.disk).total > _LARGEST_DISK:
        parser.error("--disk is filled up, so it must be a file system of its own, of at most 4 GB")
    options.kinds = [kind for kind in options.kinds or WEIGHTS if options.disk or kind != "fill_the_disk"]
    async with AsyncExitStack() as running:
        home = options.keep or Path(running.enter_context(tempfile.TemporaryDirectory()))
        violations = await hold_trial(options, home, running)
    print(f"{len(violations)} violations")
    sys.exit(bool(violations))


if __name__ == "__main__":
    asyncio.run(main())
