import os

import pytest

from freshdex_cli.embedded.servers import free_port
from tests.stores import peers

for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "MINIO_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "ORT_DISABLE_TELEMETRY": "1",
}


@pytest.fixture(scope="session")
async def minio(tmp_path_factory):
    async with peers.minio(tmp_path_factory.mktemp("minio"), free_port()) as url:
        yield url


@pytest.fixture(scope="session")
async def moto(tmp_path_factory):
    async with peers.moto(tmp_path_factory.mktemp("moto"), free_port()) as url:
        yield url


@pytest.fixture(scope="session")
async def azurite(tmp_path_factory):
    async with peers.azurite(tmp_path_factory.mktemp("azurite"), free_port()) as url:
        yield url


@pytest.fixture
async def bucket(minio):
    async with peers.Bucket(minio).created() as bucket:
        yield bucket


@pytest.fixture
async def moto_bucket(moto):
    async with peers.Bucket(moto).created() as bucket:
        yield bucket


@pytest.fixture
async def container(azurite):
    async with peers.Container(azurite).created() as container:
        yield container
