"""Installs the servers, and then starts pytest again where there is no network but loopback."""

import asyncio
import os
import tempfile
from pathlib import Path

import pytest

from freshdex import trust
from freshdex.config import Config, Servers
from freshdex.index.milvus import collection
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.servers import embedded_servers
from tests.milvus import namespace, standalone
from tests.servers.authority import Authority

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main():
    if not namespace.is_inside():
        asyncio.run(_install())
        namespace.enter()
    namespace.raise_loopback()


async def _install():
    await standalone.install()
    with tempfile.TemporaryDirectory() as folder, DataDir.locked(Path(folder)) as directory:
        async with embedded_servers(Config(), directory, Console(), only=("postgres", "nats")):
            pass


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(collection, "_SEARCH_TIMEOUT", 120.0)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
async def milvus_keys(tmp_path_factory, authority):
    trust.use(authority.file)
    async with standalone.running(tmp_path_factory.mktemp("standalone"), authority) as keys:
        yield keys


@pytest.fixture
def milvus(milvus_keys, authority):
    trust.use(authority.file)
    return Servers(**milvus_keys)
