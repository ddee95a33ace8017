"""Three NATS servers in one cluster."""

import secrets
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import aiohttp
import orjson

from freshdex_cli.embedded.child import Program
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.install import from_conda_forge, from_debian, installed
from tests.cluster.programs import answers, new_port, running


class NatsCluster:
    def __init__(self):
        self._token = secrets.token_hex()
        self._ports = {f"nats-{number}": (new_port(), new_port(), new_port()) for number in range(3)}
        self.url = ",".join(f"nats://{self._token}@127.0.0.1:{port}" for port, _, _ in self._ports.values())
        self.nodes = {}

    @classmethod
    @asynccontextmanager
    async def running(cls, folder):
        prefix = await installed("nats-server", Console(), from_conda_forge("nats-server"), from_debian("nats-server"))
        cluster = cls()
        async with AsyncExitStack() as stack:
            for name in cluster._ports:
                (file := folder / f"{name}.conf").write_bytes(orjson.dumps(cluster._settings(name, folder)))
                program = Program(name, [str(prefix / "bin/nats-server"), "-c", str(file)])
                is_up = partial(answers, f"{cluster._monitor(name)}/varz")
                cluster.nodes[name] = await stack.enter_async_context(running(program, folder, is_up))
            yield cluster

    async def streams(self, node="nats-0"):
        """Those of which this node holds a copy."""
        async with aiohttp.request("GET", f"{self._monitor(node)}/jsz?streams=true") as response:
            accounts = (await response.json()).get("account_details", [])
        return {stream["name"]: stream for account in accounts for stream in account.get("stream_detail", [])}

    def _monitor(self, name):
        return f"http://127.0.0.1:{self._ports[name][2]}"

    def _settings(self, name, folder):
        client, route, monitor = (f"127.0.0.1:{port}" for port in self._ports[name])
        routes = [f"nats://127.0.0.1:{port}" for _, port, _ in self._ports.values()]
        return {
            "server_name": name,
            "listen": client,
            "http": monitor,
            "authorization": {"token": self._token},
            "jetstream": {"store_dir": str(folder / name)},
            "cluster": {"name": "test", "listen": route, "routes": routes},
        }
