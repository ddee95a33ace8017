"""A sweep that finds nothing among many ids, beside listing them and copying them into Postgres."""

import argparse
import asyncio
import hashlib
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack, closing
from pathlib import Path

import orjson
import uvloop
from aiohttp import web

from benchmarks.usage import peak_megabytes
from freshdex.config import Config
from freshdex.registry.database import Database
from freshdex.runtime.context import open_sources
from freshdex.testing.embedder import HashingEmbedder
from freshdex_cli.configuration import load_config
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.servers import embedded_servers
from freshdex_cli.migrate import prepare_registry
from tests.support.command import Command, free_ports
from tests.support.toml import write_config
from tests.support.waiting import eventually

_PAGE = 1000
_ROUNDS = 5

# Indexing a million documents would take hours, so the registry is given their rows as they are afterwards.
_FILL = """
WITH added AS (
    INSERT INTO documents (
        source, doc_id, version, done, revision, lane, on_spec, trigger, presence, fingerprint, url,
        claimed_at, checked_at, fetched_at, verified_at, verified_by
    )
    SELECT 'docs', 'folder-' || n % 1000 || '/' || md5(n::text) || '.md', n::text, 1, 1, 3, false, 'sweep', 'present',
        decode(md5(n::text), 'hex'), 'https://example.test/' || n, now(), now(), now(), now(), 'fetch'
    FROM generate_series(0, $1 - 1) n
    RETURNING key
)
INSERT INTO publications (key, generation, source, wanted, done, lane, pending_since)
SELECT key, 1, 'docs', 1, 1, 3, now() FROM added
"""


def serve_listing(ids: int, port: int) -> None:
    """From pages that are made beforehand, so that the source takes as little of the time as it can."""

    def page(start: int) -> bytes:
        numbers = range(start, min(start + _PAGE, ids))
        listed = [
            {"id": f"folder-{n % 1000}/{hashlib.md5(b'%d' % n).hexdigest()}.md", "version": str(n)} for n in numbers
        ]
        return orjson.dumps({"documents": listed, "next_page_token": numbers.stop if numbers.stop < ids else None})

    pages = {str(start): page(start) for start in range(0, ids, _PAGE)}

    async def documents(request: web.Request) -> web.Response:
        return web.Response(body=pages[request.query.get("page_token", "0")])

    app = web.Application()
    app.router.add_get("/documents", documents)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


async def list_and_copy(config: Config) -> float:
    """Returns its seconds, which leave out connecting."""
    source = open_sources(config)["docs"]
    with closing(await Database.connect(config.servers.postgres)) as db:
        async with db.session() as connection:
            started = time.perf_counter()
            await connection.execute('CREATE TEMPORARY TABLE copied (doc_id text COLLATE "C", version text)')
            async for page in source.list():
                await connection.copy_records_to_table("copied", records=page, schema_name="pg_temp")
            elapsed = time.perf_counter() - started
    await source.close()
    return elapsed


async def sweep(up: Command, ids: int) -> None:
    report = await up.sweep()
    if (report["complete"], report["listed"], report["missing"] + report["stale"] + report["orphaned"]) != (
        True,
        ids,
        0,
    ):
        raise RuntimeError(f"not a quiet sweep: {report}")


async def seconds(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def measure(ids: int, home: Path) -> str:
    async with AsyncExitStack() as running:
        enter = running.enter_async_context
        listing = multiprocessing.get_context("spawn").Process(target=serve_listing, args=(ids, port := free_ports()))
        listing.start()
        running.callback(listing.terminate)
        directory = running.enter_context(DataDir.locked(home / "servers"))
        postgres = (await enter(embedded_servers(Config(), directory, Console(), {"postgres"}))).servers.postgres
        source = {"kind": "http", "url": f"http://127.0.0.1:{port}", "tier": "reference"}
        embedder = (await enter(HashingEmbedder.running())).settings
        write_config(home, {"servers": {"postgres": postgres}, "embedder": embedder, "sources.docs": source})
        await prepare_registry(config := load_config(home / "freshdex.toml"), ())
        db = running.enter_context(closing(await Database.connect(postgres)))
        async with db.session() as connection:
            await connection.execute(_FILL, ids)
            await connection.execute("VACUUM ANALYZE")
        up = await enter(Command.running("up", cwd=home))
        await eventually(up.is_ready, timeout=600)
        await up.prints("Ready")
        rounds = []
        for _ in range(_ROUNDS):
            copying = asyncio.to_thread(uvloop.run, list_and_copy(config))  # the loop that the services use
            rounds.append((await copying, await seconds(sweep(up, ids))))
        copied, swept = map(statistics.median, zip(*rounds, strict=True))
        status, memory = await seconds(up.status()), peak_megabytes(up.child("reconciler"))
    return f"| {ids:,} | {copied:.2f} | {swept:.2f} | {swept / copied:.2f} | {memory:.0f} | {status:.2f} |"


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--ids", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    print("| ids | list and copy, s | sweep, s | ratio | reconciler's peak MB | status, s |\n" + "| --- " * 6 + "|")
    for ids in parser.parse_args().ids:
        with tempfile.TemporaryDirectory() as scratch:
            print(await measure(ids, Path(scratch)), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
