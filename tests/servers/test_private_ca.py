"""Each client refuses a server from a private authority, and accepts it with `ca_file`."""

import asyncio
import os
import shutil
import ssl
from contextlib import AsyncExitStack, aclosing, closing

import orjson
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from freshdex import trust
from freshdex.client import Client
from freshdex.config import Config, validate_config
from freshdex.errors import ConfigError, FreshdexError, TransientError
from freshdex.registry.database import Database
from freshdex.runtime.context import open_sources
from freshdex.webclient import download
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.servers import embedded_servers
from tests.servers.authority import Authority
from tests.servers.peers import nats_server
from tests.stores.peers import KEYS, aws, moto
from tests.support.collector import Collector
from tests.support.command import Command, free_ports, run
from tests.support.toml import write_config
from tests.support.waiting import eventually

_FOR_TLS = ("ssl_cert_file = 'server.pem'", "ssl_key_file = 'server.key'", "ssl_ca_file = 'ca.pem'", "ssl = on")


@pytest.fixture(scope="module")
async def postgres(authority, tmp_path_factory):
    """It takes only TLS, with a client's certificate and a password."""
    with DataDir.locked(tmp_path_factory.mktemp("tls")) as directory:
        async with embedded_servers(Config(), directory, Console(), only={"postgres"}) as config:
            data = directory.path / "postgres/data"
            for file, name in zip(
                (*authority.server, authority.file), ("server.pem", "server.key", "ca.pem"), strict=True
            ):
                os.chown(copy := shutil.copy(file, data / name), data.stat().st_uid, -1)
                os.chmod(copy, 0o600)
            (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-full\n")
            with closing(await Database.connect(config.servers.postgres)) as db:
                for setting in _FOR_TLS:
                    await db.fetch(f"ALTER SYSTEM SET {setting}")
                await db.fetch("SELECT pg_reload_conf()")
                await eventually(lambda: db.value("SELECT current_setting('ssl')::boolean"))
            certificate, key = authority.issue("freshdex")
            yield URL(config.servers.postgres).with_query(sslcert=str(certificate), sslkey=str(key))


async def connect(url, **options):
    (await Database.connect(str(url.update_query(options)))).close()


async def test_postgres_is_verified_as_its_address_says(postgres, authority, tmp_path):
    with pytest.raises(TransientError, match="certificate verify failed"):
        await connect(postgres, sslmode="verify-full")
    await connect(postgres, sslmode="verify-full", sslrootcert=str(authority.file))
    with pytest.raises(ConfigError, match="cannot read its sslrootcert"):
        await connect(postgres, sslmode="verify-full", sslrootcert=str(tmp_path / "none"))
    with pytest.raises(ConfigError, match="`sslmode` parameter must be one of"):
        await connect(postgres, sslmode="verify")

    trust.use(authority.file)
    for options in ({"sslmode": "verify-full"}, {"sslmode": "verify-ca"}, {"sslrootcert": "system"}):
        await connect(postgres, **options)
    with pytest.raises(TransientError, match="not valid for 'localhost'"):
        await connect(postgres.with_host("localhost"), sslmode="verify-full")

    trust.use(Authority(tmp_path).file)
    await connect(postgres, sslmode="require")
    with pytest.raises(TransientError, match="certificate verify failed"):
        await connect(postgres, sslmode="verify-ca")


async def test_freshdex_up_with_tls_on_every_side(postgres, servers, authority, cms, new_stack, tmp_path):
    cms.put("a", "apple")
    embedder, port = (await new_stack()).embedder, free_ports()
    async with AsyncExitStack() as running:
        enter = running.enter_async_context
        await enter(
            nats_server(tmp_path, port, tls=dict(zip(("cert_file", "key_file"), authority.server, strict=True)))
        )
        collector = await enter(Collector.running())
        write_config(
            tmp_path,
            {
                "servers": {
                    "postgres": str(postgres.update_query(sslmode="verify-full")),
                    "nats": f"tls://127.0.0.1:{port}",
                    "milvus": servers.milvus,
                    "prefix": "blue",
                },
                "embedder": embedder.settings | {"url": await enter(authority.in_front_of(embedder.url))},
                "sources.docs": {"kind": "http", "url": await enter(authority.in_front_of(cms.url))},
            },
        )

        async def failures():
            _, output, _ = await run("doctor", "--json", cwd=tmp_path)
            findings = orjson.loads(output)["findings"]
            return {one["subject"] for one in findings if one["level"] == "fail"}

        assert await failures() >= {"postgres", "nats", "embedder", "source docs"}
        file = tmp_path / "freshdex.toml"
        file.write_text(f'ca_file = "{authority.file}"\n{file.read_text()}')
        assert not await failures()

        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": await enter(authority.in_front_of(collector.url)),
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
        }
        up = await enter(Command.running("up", cwd=tmp_path, env=env))
        await up.prints("Ready")
        assert await up.found("apple") == {"a"}
        await eventually(lambda: collector.named("flip") and collector.points)


async def test_the_clients_take_the_usual_variable(stack, authority, monkeypatch):
    await stack.put("a.md", "apple")
    async with authority.in_front_of(stack.url) as url:

        def search():
            with Client(url) as client:
                return client.search("apple")

        assert "certificate verify failed" in (await run("search", "apple", "--url", url))[2]
        with pytest.raises(FreshdexError, match="certificate verify failed"):
            await asyncio.to_thread(search)
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
        assert "a.md" in (await run("search", "apple", "--url", url))[1]
        assert (await asyncio.to_thread(search)).results


async def test_a_bucket_and_its_events(authority, tmp_path):
    nats_port = free_ports()
    tls = dict(zip(("cert_file", "key_file"), authority.server, strict=True))
    async with (
        nats_server(tmp_path, nats_port, tls=tls),
        moto(tmp_path, free_ports()) as plain,
        authority.in_front_of(plain) as endpoint,
        aws("s3", plain) as s3,
        aws("sqs", plain) as sqs,
    ):
        await s3.create_bucket(Bucket="docs")
        queue = URL((await sqs.create_queue(QueueName="events"))["QueueUrl"]).path

        async def attempt(**events):
            table = {"kind": "s3", "bucket": "docs", "endpoint": endpoint, "region": "us-east-1"} | KEYS | events
            source = open_sources(validate_config({"sources": {"docs": table}}))["docs"]
            if not events:
                return await source.check()
            async with aclosing(source.watch()) as watch:
                return await anext(watch)

        ways = [{}, {"sqs": {"queue_url": endpoint + queue}}]
        ways.append({"nats": {"url": f"tls://127.0.0.1:{nats_port}", "subject": "events"}})
        for events in ways:
            with pytest.raises(TransientError):
                await attempt(**events)
        trust.use(authority.file)
        for events in ways:
            await attempt(**events)


async def test_the_keys_of_an_issuer_and_the_model_download(authority, new_stack, tmp_path):
    paths = []

    async def answer(request):
        paths.append(request.path)
        return web.Response(text="keys", status=200 if request.path == "/keys" else 401)

    async with (
        RawTestServer(answer, host="127.0.0.1") as server,
        authority.in_front_of(f"http://127.0.0.1:{server.port}") as url,
    ):
        with pytest.raises(TransientError, match="certificate verify failed"):
            await download(URL(url) / "keys")
        trust.use(authority.file)
        assert await download(URL(url) / "keys") == b"keys"
        trust.use(None)

        dsn = (await new_stack()).config.servers.postgres
        text = f'ca_file = "{authority.file}"\nservers.postgres = "{dsn}"\nembedder.model = "ours/model"\n'
        (tmp_path / "freshdex.toml").write_text(text)
        env = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path / "hub"), "HF_TOKEN": "for-tests", "HF_HUB_OFFLINE": "0"}
        assert "does not serve ours/model" in (await run("migrate", "--wait", 0, cwd=tmp_path, env=env))[2]
        assert any("ours/model" in path for path in paths)


def test_the_authorities_that_were_trusted_stay_trusted(authority, tmp_path, monkeypatch):
    def count(file):
        return ssl.create_default_context(cafile=file).cert_store_stats()["x509_ca"]

    monkeypatch.setenv("AWS_CA_BUNDLE", str(Authority(tmp_path).file))
    (both := tmp_path / "both.pem").write_text(authority.server[1].read_text() + authority.file.read_text())
    before = count(trust.system())
    trust.use(both)
    assert (count(trust.bundle()), count(os.environ["AWS_CA_BUNDLE"])) == (before + 1, 2)
    assert "PRIVATE KEY" not in trust.bundle().read_text()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (None, "cannot read .* No such file"),
        (lambda _: "", "PEM form"),
        (lambda pem: pem + pem[:200], "each of them whole"),
        (lambda pem: pem[:100] + pem[200:], "each of them whole"),
    ],
)
def test_a_bad_file_is_refused(authority, tmp_path, spoil, words):
    if spoil:
        (tmp_path / "ca.pem").write_text(spoil(authority.file.read_text()))
    with pytest.raises(ConfigError, match=f"ca_file: .*{words}"):
        trust.use(tmp_path / "ca.pem")
