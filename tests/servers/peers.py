"""NATS and PgBouncer on loopback, set up as a user's own might be."""

import asyncio
import os
import shutil
import signal
import socket
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import orjson
from yarl import URL

from freshdex_cli.embedded.child import Child, Program
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.install import from_conda_forge, from_debian, installed
from freshdex_cli.embedded.servers import nats_on_this_machine
from tests.support.command import free_ports


class Peer:
    def __init__(self, file, render, settings):
        self._file, self._render, self._settings = file, render, settings
        self.child = None
        file.write_text(render(settings))

    def reload(self, **changes):
        self._file.write_text(self._render(self._settings | changes))
        self.child._signal(signal.SIGHUP)

    @asynccontextmanager
    async def running(self, command, folder, port):
        async def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        with DataDir.locked(folder) as directory:
            program = Program(Path(command[0]).name, [*command, str(self._file)])
            async with Child.running(program, directory, Console()) as self.child:
                await asyncio.wait_for(self.child.wait_until(listens), 60)
                yield self


@asynccontextmanager
async def nats_server(folder, port, **settings):
    if (binary := nats_on_this_machine()) is None:
        prefix = await installed("nats-server", Console(), from_conda_forge("nats-server"), from_debian("nats-server"))
        binary = str(prefix / "bin/nats-server")
    (home := folder / f"nats-{port}").mkdir(exist_ok=True)
    settings |= {"listen": f"127.0.0.1:{port}", "server_name": f"n{port}", "jetstream": {"store_dir": str(home)}}
    peer = Peer(home / "nats.conf", lambda all_: orjson.dumps(all_, default=str).decode(), settings)
    async with peer.running([binary, "-c"], home / "child", port):
        yield peer


@asynccontextmanager
async def pgbouncer(dsn, **settings):
    """Its `dsn` is the address that leads through it."""
    binary = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    assert binary, "these tests need PgBouncer: apt-get install pgbouncer"
    server, port = URL(dsn), free_ports()

    def render(all_):
        lines = "".join(f"{key} = {value}\n" for key, value in all_.items())
        return f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n{lines}"

    with tempfile.TemporaryDirectory() as name:
        home, as_user = Path(name), []
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(home, "nobody")
            as_user = ["-u", "nobody"]
        (home / "users").write_text(f'"{server.user}" "{server.password}"\n')
        usual = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": home / "users",
            "default_pool_size": 60,
        }
        peer = Peer(home / "pgbouncer.ini", render, usual | settings)
        peer.dsn = str(server.with_port(port))
        async with peer.running([binary, *as_user], home / "child", port):
            yield peer


def distinct_ports(count):
    """Each has a free one after it."""
    ports = []
    while len(ports) < count:
        port = free_ports()
        if all(abs(port - other) > 1 for other in ports):
            ports.append(port)
    return ports
