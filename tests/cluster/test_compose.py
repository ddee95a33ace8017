"""The Compose file, as far as it can be checked without an engine."""

import os
from pathlib import Path

import orjson
import pytest

from freshdex.config import read_config_file, validate_config
from tests.cluster.helm import ROOT
from tests.cluster.programs import RefusedError, conda, output_of


@pytest.fixture
async def resolve(tmp_path):
    program = await conda("docker-compose", "docker-compose")

    async def services(**variables):
        options = "--file", ROOT / "deploy/compose/compose.yaml", "--env-file", os.devnull
        text = await output_of(program, *options, "config", "--format=json", env=variables | {"HOME": str(tmp_path)})
        return orjson.loads(text)["services"]

    return services


async def test_it_has_no_default_key(resolve):
    with pytest.raises(RefusedError, match="ADMIN_KEY"):
        await resolve(POSTGRES_PASSWORD="password")


async def test_only_queries_and_hooks_are_published_and_on_loopback(resolve):
    services = await resolve(ADMIN_KEY="key", POSTGRES_PASSWORD="password")
    published = {(name, port.get("host_ip")) for name, one in services.items() for port in one.get("ports", [])}
    assert published == {("query", "127.0.0.1"), ("detector", "127.0.0.1")}


async def test_the_configuration_fits_what_a_container_is_given(resolve, monkeypatch):
    worker = (await resolve(ADMIN_KEY="key", POSTGRES_PASSWORD="password"))["worker"]
    mounts = {volume["target"]: Path(volume["source"]) for volume in worker["volumes"]}
    for name, value in worker["environment"].items():
        monkeypatch.setenv(name, value)
    config = validate_config(read_config_file(mounts[worker["environment"]["FRESHDEX_CONFIG"]]))
    assert not config.is_open
    assert any(mounts[str(config.sources["docs"].path)].rglob("*.md"))
