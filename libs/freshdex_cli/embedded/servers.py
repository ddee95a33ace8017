"""Runs whichever of Postgres, NATS and Milvus the configuration does not name."""

import asyncio
import secrets
import shutil
import signal
import socket
import sys
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial

import orjson

from freshdex.bus import serves_streams
from freshdex.config import Config, Servers
from freshdex.errors import FreshdexError, TransientError
from freshdex.natsclient import Access
from freshdex.registry.database import Database
from freshdex_cli.embedded import postgres
from freshdex_cli.embedded.child import Child, Program
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.install import from_conda_forge, from_debian, installed

_PORTS = range(10000, 30000)
_PORT_TRIES = 100


@asynccontextmanager
async def embedded_servers(
    config: Config, directory: DataDir, console: Console, only: Collection[str] = ("postgres", "nats", "milvus")
) -> AsyncIterator[Config]:
    """The configuration with every server's address in it, once they all answer."""
    addresses = dict(config.servers)
    needed = {name for name in only if not addresses[name]}
    async with AsyncExitStack() as running:
        waits = []

        async def start(program: Program) -> Child:
            return await running.enter_async_context(Child.running(program, directory, console))

        if "milvus" in needed:  # the slowest to start goes first
            program, path = _milvus_lite(directory)
            addresses["milvus"] = f"unix:{path}"
            waits.append((await start(program), partial(_accepts, socket.AF_UNIX, path)))
        if "nats" in needed:
            program, addresses["nats"] = await _nats(directory, port := free_port(), console)
            waits.append((await start(program), partial(_accepts, socket.AF_INET, ("127.0.0.1", port))))
        if "postgres" in needed:
            resources = running.enter_context(ExitStack())
            program, addresses["postgres"] = await postgres.prepare(directory, free_port(), console, resources)
            waits.append((await start(program), partial(_takes_connections, addresses["postgres"])))
        for child, is_ready in waits:
            await child.wait_until(is_ready)
        yield config.model_copy(update={"servers": Servers(**addresses)})


def free_port(in_a_row: int = 1) -> int:
    """Below those that the system hands out, which any connection may take before the server starts or restarts."""
    for _ in range(_PORT_TRIES):
        port = secrets.choice(_PORTS)
        with suppress(OSError):
            for one in range(port, port + in_a_row):
                socket.create_server(("127.0.0.1", one)).close()
            return port
    raise FreshdexError(f"cannot listen on 127.0.0.1, at any port tried from {_PORTS.start} to {_PORTS.stop}")


def nats_on_this_machine() -> str | None:
    return shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")


def _milvus_lite(directory: DataDir) -> tuple[Program, str]:
    """It has no authentication, so it listens on a private socket. It joins host and port with a colon."""
    path = directory.socket_folder() / "milvus"

    def tidy() -> None:
        path.parent.mkdir(mode=0o700, exist_ok=True)  # a cleaner of /tmp may have taken it
        for collection in directory.folder("milvus").glob("collections/*/"):
            if not (collection / "schema.json").exists():  # half made, and in the way of the next try
                shutil.rmtree(collection)

    program = Program(
        "milvus",
        [
            *(sys.executable, "-P", "-m", "milvus_lite", "server", "--data-dir", str(directory.folder("milvus"))),
            *("--host", f"unix:{path}", "--port", "1"),
            *("--max-workers", "1"),  # with more, it loses acknowledged writes at a restart
        ],
        environment={
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "MILVUS_LITE_MEMTABLE_MEMORY_LIMIT_BYTES": "2000000",  # each search reads all of the memtable
            "PYTHON_DOTENV_DISABLED": "1",
        },
        before_start=tidy,
        stop_signal=signal.SIGINT,  # the only one on which it closes its files
        last_words=("WAL already closed", "CreateCollection failed: [Errno 17]"),  # what a full disk leaves for good
    )
    return program, f"{path}:1"


async def _nats(directory: DataDir, port: int, console: Console) -> tuple[Program, str]:
    if (binary := nats_on_this_machine()) is None:
        prefix = await installed("nats-server", console, from_conda_forge("nats-server"), from_debian("nats-server"))
        binary = str(prefix / "bin" / "nats-server")
    home, token = directory.folder("nats"), directory.secret("nats")
    settings = {
        "listen": f"127.0.0.1:{port}",
        "authorization": {"token": token},
        "jetstream": {"max_file_store": 2**40},  # or what is free at its start would be the limit from then on
    }
    (file := home / "nats.conf").write_bytes(orjson.dumps(settings))
    url = f"nats://{token}@127.0.0.1:{port}"

    async def is_stuck() -> bool:
        """After a full disk it stays up and serves no stream. It listens only once it has read its streams."""
        return await _accepts(socket.AF_INET, ("127.0.0.1", port)) and not await serves_streams(Access(url))

    return Program("nats", [binary, "-c", str(file), "-js", "-sd", str(home)], is_stuck=is_stuck), url


async def _accepts(family: socket.AddressFamily, address: str | tuple[str, int]) -> bool:
    with socket.socket(family) as probe:
        return await asyncio.to_thread(probe.connect_ex, address) == 0


async def _takes_connections(dsn: str) -> bool:
    try:
        (await Database.connect(dsn)).close()
    except TransientError:
        return False
    return True
