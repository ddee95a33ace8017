"""Real Postgres, NATS and Milvus Lite, started as `freshdex up` starts them. Each test has its own installation."""

import os
from contextlib import AsyncExitStack

import asyncpg
import pytest
from hypothesis import HealthCheck, settings

from freshdex.config import Config
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.servers import embedded_servers
from tests.support.cms import SECRET, Cms
from tests.support.stack import Stack

for name in [name for name in os.environ if name.startswith(("FRESHDEX_", "OTEL_")) and name != "FRESHDEX_CACHE_DIR"]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
async def servers(tmp_path_factory):
    with DataDir.locked(tmp_path_factory.mktemp("servers")) as directory:
        async with embedded_servers(Config(), directory, Console()) as config:
            # A busy disk can add 100 ms to each commit, and only a loss of power needs the wait.
            admin = await asyncpg.connect(config.servers.postgres)
            await admin.execute("ALTER SYSTEM SET fsync = off")
            await admin.execute("SELECT pg_reload_conf()")
            await admin.close()
            yield config.servers


@pytest.fixture
async def new_stack(servers, tmp_path_factory):
    """Makes a stack whose services are not started yet."""
    async with AsyncExitStack() as stacks:

        async def make(**options):
            return await stacks.enter_async_context(Stack.create(servers, tmp_path_factory.mktemp("docs"), **options))

        yield make


@pytest.fixture
async def stack(new_stack):
    """All four services, on a folder that is not watched: each test says which hints arrive."""
    return await (await new_stack(source={"watch": False})).start()


@pytest.fixture
async def watched(new_stack):
    return await (await new_stack()).start()


@pytest.fixture
async def cms():
    async with Cms.running() as running:
        yield running


@pytest.fixture
def on_cms(new_stack, cms):
    """Starts the four services with `cms` as the source `docs`."""

    async def start(tables=None, **keys):
        source = {"kind": "http", "url": cms.url, "webhook_secret": SECRET, "poll_interval": "100ms"} | keys
        return await (await new_stack(source=source, **tables or {})).start()

    return start
