"""Credentials, databases and TLS, as a service and as `freshdex doctor` meet them."""

import asyncio
import ssl
import traceback
from contextlib import closing, suppress
from subprocess import DEVNULL

import orjson
import pytest

from freshdex import trust
from freshdex.config import Servers
from freshdex.errors import ConfigError, TransientError
from freshdex.testing.embedder import HashingEmbedder
from tests.milvus.standalone import ROOT, TOKEN, as_root
from tests.support.command import FRESHDEX, run
from tests.support.index import scratch_index
from tests.support.toml import write_config
from tests.support.waiting import eventually

WRONG = "freshdex:the-wrong-secret"


async def connect(keys):
    async with scratch_index(Servers(**keys), lexical=False):
        pass


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"milvus_token": WRONG}, "refused the credentials"),
        ({"milvus_token": WRONG.partition(":")[2]}, "refused the credentials"),
        ({"milvus_token": None}, "refused the credentials"),
        ({"milvus_token": ROOT, "milvus_database": "absent"}, "has no database 'absent'"),
        ({"milvus_database": "default"}, r"lacks the privilege \w+ in the database 'default'"),
    ],
)
@pytest.mark.usefixtures("milvus")
async def test_a_refusal_is_clear_and_holds_no_secret(milvus_keys, keys, words):
    with pytest.raises(ConfigError, match=words) as raised:
        await connect(milvus_keys | keys)
    assert WRONG.partition(":")[2] not in "".join(traceback.format_exception(raised.value))


@pytest.mark.usefixtures("milvus")
async def test_both_ends_check_certificates(milvus_keys):
    with pytest.raises(TransientError):
        await connect(milvus_keys | {"milvus_certificate": None, "milvus_key": None})
    with pytest.raises(ConfigError, match="a PEM certificate and its key"):
        await connect(milvus_keys | {"milvus_key": milvus_keys["milvus_certificate"]})
    trust.use(None)
    with pytest.raises(TransientError, match="name its issuer in ca_file"):
        await connect(milvus_keys | {"milvus_certificate": None, "milvus_key": None})


@pytest.fixture
async def configure(milvus, milvus_keys, authority, tmp_path):
    async with HashingEmbedder.running() as embedder:

        def write(**keys):
            source = {"kind": "folder", "path": "."}
            write_config(tmp_path, {"servers": milvus_keys | keys, "embedder": embedder.settings, "sources.a": source})
            file = tmp_path / "freshdex.toml"
            file.write_text(f'lexical = false\nca_file = "{authority.file}"\n{file.read_text()}')

        yield write


def scratch_collections(keys):
    with as_root(keys) as root:
        return [name for name in root.list_collections() if "_doctor_" in name]


async def doctor(folder):
    _, output, errors = await run("doctor", "--json", "--timeout", "200", cwd=folder)
    assert not errors
    assert TOKEN.partition(":")[2] not in output
    found = [one for one in orjson.loads(output)["findings"] if one["subject"] == "milvus"]
    return [one["level"] for one in found], "{message} {remedy}".format(**found[-1])


async def test_doctor_runs_the_contract_and_leaves_nothing(configure, milvus_keys, tmp_path):
    configure()
    levels, last = await doctor(tmp_path)
    assert levels == ["ok", "ok"], last
    assert not scratch_collections(milvus_keys)


async def test_doctor_makes_no_collection_that_it_could_not_drop(configure, tmp_path):
    """In another database, and not as another user: this server may hang when further users are given privileges."""
    configure(milvus_database="default")
    levels, last = await doctor(tmp_path)
    assert (levels, "lacks the privilege DropCollection" in last) == (["ok", "warn"], True), last


async def test_a_doctor_that_is_cut_short_leaves_nothing(configure, milvus_keys, tmp_path):
    configure()
    process = await asyncio.create_subprocess_exec(FRESHDEX, "doctor", "--timeout", "200", cwd=tmp_path, stdout=DEVNULL)
    try:
        with as_root(milvus_keys) as root:
            await eventually(lambda: any("_doctor_" in name for name in root.list_collections()), timeout=120)
    finally:
        process.terminate()
        await process.wait()
    assert not scratch_collections(milvus_keys)


async def test_tls_without_a_client_certificate(servers, authority):
    """The standalone server asks for one, so this goes to Milvus Lite through a proxy."""

    async def pipe(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def forward(reader, writer):
        back_reader, back_writer = await asyncio.open_unix_connection(servers.milvus.removeprefix("unix:"))
        await asyncio.gather(pipe(reader, back_writer), pipe(back_reader, writer))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue("proxy"))
    context.set_alpn_protocols(["h2"])
    trust.use(authority.file)
    with closing(await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)) as proxy:
        keys = {"milvus": f"https://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"}
        async with scratch_index(Servers(**keys)) as index:
            assert await index.count() == 0
