"""A first index with two workers against one, where the embedder is what takes the time."""

import argparse
import asyncio
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.corpus import Files
from benchmarks.measures import first_index
from benchmarks.systems import run_freshdex
from freshdex.config import Config
from freshdex.testing.embedder import HashingEmbedder
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.servers import embedded_servers
from tests.support.command import Command
from tests.support.text import prose, sections
from tests.support.waiting import eventually

_CHUNKS_PER_DOCUMENT = 5


async def documents_per_second(home: Path, files: Files, workers: int, delay: float) -> float:
    async with AsyncExitStack() as running:
        enter = running.enter_async_context
        directory = running.enter_context(DataDir.locked(home / "servers"))
        servers = (await enter(embedded_servers(Config(), directory, Console()))).servers
        embedder = await enter(HashingEmbedder.running())
        embedder.intercept = lambda _texts: asyncio.sleep(delay)
        (folder := home / "docs").mkdir()
        tables = {
            "servers": servers.model_dump(include={"postgres", "nats", "milvus"}),
            "sources.docs": {"kind": "folder", "path": "docs"},
        }
        system = await enter(run_freshdex(home, embedder, tables))
        for _ in range(workers - 1):
            await eventually((await enter(Command.running("serve", "worker", cwd=home))).is_ready)
        figures = await first_index(system, folder, files, None)
        if len(embedder.texts) != len(files) * _CHUNKS_PER_DOCUMENT:
            raise RuntimeError(f"{len(embedder.texts):,} texts were embedded, and not each chunk once")
        return figures["first index, documents/s"]


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workers", description=__doc__)
    parser.add_argument("--documents", type=int, default=2500)
    parser.add_argument("--delay", type=float, default=1000, help="milliseconds that the embedder takes for a request")
    options = parser.parse_args()
    files = {
        f"{number}.md": sections(*(prose((number, part)) for part in range(_CHUNKS_PER_DOCUMENT))).encode()
        for number in range(options.documents)
    }
    rates = []
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as scratch:
            rates.append(await documents_per_second(Path(scratch), files, workers, options.delay / 1000))
    print(f"One worker: {rates[0]:.1f} documents/s. Two: {rates[1]:.1f}. Ratio: {rates[1] / rates[0]:.2f}.")


if __name__ == "__main__":
    asyncio.run(main())
