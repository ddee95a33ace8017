"""How long `freshdex up` takes to start, and each command to answer."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.corpus import Corpus, apply
from benchmarks.systems import run_freshdex
from freshdex.testing.embedder import HashingEmbedder
from tests.support.command import run


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    parser.add_argument("repository", help="anything that `git clone` takes")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files = Corpus(options.repository, home := Path(scratch), 0).newest()
        (home / "docs").mkdir()
        doc_id, seconds = min(files), dict[str, list[float]]()
        commands = [
            *(["--version"], ["search", "how do I start?"], ["status"], ["explain", "docs", doc_id], ["failures"]),
            *(["history"], ["sweep"], ["retry"], ["pause", "docs"], ["resume", "docs"], ["block", "docs", doc_id]),
            *(["unblock", "docs", doc_id], ["reindex", "status"], ["purge"], ["doctor", "docs"]),
        ]
        async with HashingEmbedder.running() as embedder:
            for start in ("up, the first time", "up, again"):
                started = time.perf_counter()
                async with run_freshdex(home, embedder) as system:
                    seconds[start] = [time.perf_counter() - started]
                    if start == "up, the first time":
                        apply(home / "docs", files)
                        await system.catch_up()
                        continue
                    for command in commands * options.rounds:
                        started = time.perf_counter()
                        status, *said = await run(*command, cwd=home, env={"FRESHDEX_URL": system.up.url})
                        seconds.setdefault(command[0], []).append(time.perf_counter() - started)
                        if status:
                            raise RuntimeError(f"{command} failed: {said}")
    print("| command | seconds |\n| --- | --- |")
    for name, times in seconds.items():
        print(f"| {name} | {statistics.median(times):.2f} |")


if __name__ == "__main__":
    asyncio.run(main())
