"""Prometheus and promtool, as Debian's package `prometheus` has them."""

import asyncio
import math
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import orjson

from tests.support.api import Api
from tests.support.command import free_ports
from tests.support.waiting import eventually

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "prometheus/rules.yaml"


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus:
    def __init__(self, port):
        self._api = Api()
        self._api.url = self.url = f"http://127.0.0.1:{port}"

    @classmethod
    @asynccontextmanager
    async def running(cls, folder, target, key):
        """With the shipped rules, scraping one target."""
        job = {"job_name": "freshdex", "authorization": {"credentials": key}, "static_configs": [{"targets": [target]}]}
        every = {"scrape_interval": "2s", "evaluation_interval": "1s"}
        config = folder / "prometheus.yaml"
        config.write_bytes(orjson.dumps({"global": every, "rule_files": [str(RULES)], "scrape_configs": [job]}))
        port = free_ports()
        with open(folder / "prometheus.log", "w") as log:
            process = await asyncio.create_subprocess_exec(
                "prometheus",
                f"--config.file={config}",
                f"--storage.tsdb.path={folder / 'tsdb'}",
                f"--web.listen-address=127.0.0.1:{port}",
                stderr=log,
            )
        try:
            await eventually(lambda: "ready to receive web requests" in (folder / "prometheus.log").read_text())
            yield cls(port)
        finally:
            process.terminate()
            await process.wait()

    async def get(self, path, **parameters):
        return (await self._api.ok("GET", f"/api/v1/{path}", params=parameters))["data"]

    async def query(self, expression):
        """The labels and the value of each result that is a number."""
        results = (await self.get("query", query=expression))["result"]
        return [(one["metric"], value) for one in results if math.isfinite(value := float(one["value"][1]))]

    async def sees(self, expression):
        async def has_results():
            return await asyncio.sleep(0.1, await self.query(expression))

        try:
            return await eventually(has_results)
        except AssertionError as error:
            error.add_note(expression)
            raise
