"""Checks what can be checked, starts everything, and keeps it running."""

import asyncio
import socket
import sys
from collections.abc import Collection
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import orjson

from freshdex.config import Config
from freshdex.embedders import LocalSettings
from freshdex.runtime.context import open_sources
from freshdex.runtime.service import cannot_listen
from freshdex.sources.folder import FolderSource
from freshdex_cli.configuration import require_sources
from freshdex_cli.embedded.child import Child, Program
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.progress import follow_first_index
from freshdex_cli.embedded.servers import embedded_servers
from freshdex_cli.migrate import prepare_registry
from freshdex_cli.serve import until_signalled

_HOST = "127.0.0.1"


def run_up(config: Config, data_dir: Path, port: int, moved: Collection[str]) -> None:
    require_sources(config)
    asyncio.run(until_signalled(_up(config, data_dir, port, moved)))


async def _up(config: Config, data_dir: Path, port: int, moved: Collection[str]) -> None:
    for source in open_sources(config).values():
        if isinstance(source, FolderSource):  # a remote source may be away; a folder is more likely mistyped
            await source.check()
    console = Console()
    async with AsyncExitStack() as running:
        directory = running.enter_context(DataDir.locked(data_dir))
        # Zero is any free port: nobody calls the worker or the reconciler, and their logs name it.
        ports = {"query": port, "detector": port + 1, "worker": 0, "reconciler": 0}
        _check_free(port, port + 1)
        console.say(f"Starting freshdex in {directory.path}")
        if isinstance(config.embedder, LocalSettings):
            from freshdex.embedders.local.model import find_model

            await asyncio.to_thread(find_model, config.embedder)
        config = await running.enter_async_context(embedded_servers(config, directory, console))
        await prepare_registry(config, moved)

        services = [
            await running.enter_async_context(
                Child.running(_service(name, number, config, console), directory, console)
            )
            for name, number in ports.items()
        ]
        for service in services:  # all are told first, so that they drain side by side
            running.callback(service.stop)
        await follow_first_index(config, f"http://{_HOST}:{port}", services, console)
        await asyncio.Event().wait()


def _check_free(*ports: int) -> None:
    for port in ports:
        try:
            socket.create_server((_HOST, port)).close()
        except OSError as error:
            raise cannot_listen(_HOST, port, error) from error


def _service(name: str, port: int, config: Config, console: Console) -> Program:
    return Program(
        name,
        [sys.executable, "-P", "-m", "freshdex_cli", "serve", name, "--host", _HOST, f"--port={port}", "--supervised"],
        environment={"OPENBLAS_NUM_THREADS": "1"},
        stdin=config.model_dump_json().encode() + b"\n",
        on_line=partial(_show_warning, console),
    )


def _show_warning(console: Console, line: str) -> None:
    try:
        event = orjson.loads(line)
    except orjson.JSONDecodeError:
        return
    if isinstance(event, dict) and event.get("level") in ("warning", "error", "critical"):
        place = "/".join(event[key] for key in ("source", "id") if key in event)
        # Many actors fail for one reason at once, so the reason stands alone.
        what = event["event"] if "id" in event or "reason" not in event else None
        console.warn(": ".join(filter(None, [place, what, event.get("reason")])))
