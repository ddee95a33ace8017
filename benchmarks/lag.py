"""The lag that freshdex reports for edits and deletes, beside what a caller who keeps searching sees."""

import argparse
import asyncio
import random
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.corpus import apply
from benchmarks.measures import new_sentence, rest, until
from benchmarks.systems import run_freshdex
from freshdex.testing.embedder import HashingEmbedder


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lag", description=__doc__)
    parser.add_argument("--changes", type=int, default=30, help="of each kind")
    options, chance = parser.parse_args(), random.Random(3)
    print("| embedder | change | outside, ms | reported, ms | difference, p50 / worst |\n" + "| --- " * 5 + "|")
    for delay in (0, 0.5):
        with tempfile.TemporaryDirectory() as scratch:
            names = [f"{number}.md" for number in range(options.changes)]
            apply(folder := Path(scratch, "docs"), dict.fromkeys(names, b"First words."))
            async with HashingEmbedder.running() as embedder, run_freshdex(Path(scratch), embedder) as system:
                await system.catch_up()
                embedder.intercept = lambda _texts, delay=delay: asyncio.sleep(delay)
                sentences = {name: new_sentence(chance) for name in names}
                for kind in ("changed", "deleted"):
                    outside = {}
                    for name, sentence in sentences.items():
                        await rest(chance)
                        started = time.perf_counter()
                        apply(folder, {name: sentence.encode() if kind == "changed" else None})
                        await until(system, sentence, "lexical", found=kind == "changed")
                        outside[name] = time.perf_counter() - started
                    events = (await system.up.ok("GET", "/v1/history", params={"kind": kind}))["events"]
                    reported = {event["doc_id"]: event["lag"]["total"] for event in events}
                    seen, told = (1000 * np.array([one[name] for name in names]) for one in (outside, reported))
                    gap = seen - told
                    cells = f"{np.median(seen):.0f} | {np.median(told):.0f} | {np.median(gap):.0f}"
                    print(f"| {1000 * delay:.0f} ms | {kind} | {cells} / {max(gap, key=abs):.0f} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
