"""`freshdex doctor`."""

import asyncio

import asyncpg
import orjson
import pytest
from aiohttp import web

from freshdex.config import Servers, validate_config
from freshdex.errors import ConfigError
from freshdex.index import milvus
from freshdex.runtime.context import open_sources
from freshdex.testing.embedder import HashingEmbedder
from freshdex_cli.doctor.budgets import Survey, judge
from freshdex_cli.embedded.servers import free_port
from freshdex_cli.migrate import prepare_registry
from tests.support.cms import SECRET
from tests.support.command import run
from tests.support.toml import write_config


async def doctor(folder, *options, env=None):
    """What is not in order, as lines by subject, and the whole output."""
    status, output, errors = await run("doctor", "--json", *options, cwd=folder, env=env)
    assert not errors
    answer, problems = orjson.loads(output), {}
    assert status == (not answer["ok"])
    for one in answer["findings"]:
        if one["level"] != "ok":
            problems[one["subject"]] = problems.get(one["subject"], "") + "{level}: {message} {remedy}\n".format(**one)
    return problems, output


async def test_before_the_first_start_it_creates_and_downloads_nothing(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.md").write_text("Apples.")
    before = set(tmp_path.rglob("*"))
    env = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub"), "FRESHDEX_CACHE_DIR": "cache"}
    status, output, _ = await run("doctor", "docs", cwd=tmp_path, env=env)
    assert status == 0
    assert "the first start will download" in output
    assert output.endswith("\nNo problems found.\n")
    assert set(tmp_path.rglob("*")) == before


async def test_a_bad_configuration_is_a_finding(tmp_path):
    write_config(tmp_path, {"sources.docs": {"kind": "folder", "pth": "docs"}})
    assert "did you mean 'path'" in (await doctor(tmp_path))[0]["configuration"]


async def test_configured_servers_are_left_as_they_were(new_stack, tmp_path):
    stack = await new_stack()
    stack.write("a.md", "Apples.")
    tables = {name: stack.tables[name] for name in ("servers", "embedder")}
    write_config(tmp_path, tables)
    async with stack.jetstream() as jetstream:
        streams = (await jetstream.account_info()).streams
        problems, output = await doctor(tmp_path, stack.folder, "--timeout", "120")
        assert (await jetstream.account_info()).streams == streams
    assert not problems
    assert "no schema yet" in output
    assert "filters and deletes as it must" in output
    assert "256 dimensions" in output

    assert await prepare_registry(stack.config, ()) > 0
    tables["servers"] = {"postgres": stack.config.servers.postgres}
    write_config(tmp_path, tables | {"chunking": {"max_tokens": 100}})
    assert "built with chunking.max_tokens = 256" in (await doctor(tmp_path, stack.folder))[0]["postgres"]

    connection = await asyncpg.connect(stack.config.servers.postgres)
    await connection.execute("INSERT INTO freshdex.migrations VALUES (999, 999)")
    await connection.close()
    assert "Upgrade freshdex" in (await doctor(tmp_path, stack.folder))[0]["postgres"]


async def test_every_failure_is_told_in_time_and_without_secrets(servers, cms, tmp_path):
    async def repeat_the_key(_texts):
        return web.Response(status=500, text="no such key: the-wrong-secret")

    async def hang(reader, writer):
        await reader.read()
        writer.close()

    cms.put("a.md", "Apples.", readers=["user:ana"])
    cms.intercept = lambda path, _: 404 if path == "changes" else None
    silent = await asyncio.start_server(hang, "127.0.0.1", 0)
    async with silent, HashingEmbedder.running(dimensions=256) as embedder:
        embedder.intercept = repeat_the_key
        tables = {
            "servers": {
                "postgres": f"postgresql://freshdex:the-wrong-secret@{servers.postgres.partition('@')[2]}",
                "nats": f"nats://the-wrong-secret@{servers.nats.partition('@')[2]}",
                "milvus": f"http://root:the-wrong-secret@127.0.0.1:{free_port()}",
            },
            "embedder": embedder.settings | {"api_key": "the-wrong-secret"},
            "sources.gone": {"kind": "folder", "path": "gone", "sweep_interval": "2h"},
            "sources.cms": {"kind": "http", "url": cms.url, "feed": "delta", "tier": "critical"},
            "sources.silent": {"kind": "http", "url": f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}"},
        }
        write_config(tmp_path, tables)
        problems, output = await doctor(tmp_path, "--timeout", "4")
    assert "the-wrong-secret" not in output
    assert "password authentication failed" in problems["postgres"]
    assert "Authorization" in problems["nats"]
    assert "servers.milvus" in problems["milvus"]
    assert "no such key: [secret]" in problems["embedder"]
    assert "No such file" in problems["source gone"]
    assert 'sweep_interval = "20m"' in problems["source gone"]
    assert "fail: its delta feed cannot be read" in problems["source cms"]
    assert 'permission_interval = "5m"' in problems["source cms"]
    assert "no answer within 4 s" in problems["source silent"]


def test_a_password_that_is_taken_for_a_port_is_not_quoted():
    with pytest.raises(ConfigError, match="is not an address"):
        milvus.Server(Servers(milvus="http://root:half/of-it@127.0.0.1:9"))


SLOW = {"sweep_interval": "2h"}
LARGE = Survey(documents=10_000, seconds=1, is_complete=True, has_readers=True)


@pytest.mark.parametrize(
    ("keys", "survey", "levels", "words"),
    [
        ({}, LARGE, "ok", "a sweep verifies it every 20 min"),
        (SLOW | {"webhook_secret": SECRET}, Survey(), "fail", "events verify nothing"),
        (SLOW | {"feed": "modified_since"}, Survey(), "fail", "sees no deletes"),
        (SLOW | {"feed": "delta"}, Survey(), "ok", "the delta feed verifies"),
        (SLOW | {"feed": "delta", "poll_interval": "90m"}, Survey(), "fail", 'poll_interval = "20m"'),
        ({"sweep_interval": "10m", "tiers": {"legal/**": "critical"}}, Survey(), "fail", 'sweep_interval = "100s"'),
        ({"read_lag": "45m"}, Survey(), "fail", 'sweep_interval = "5m"'),
        ({"read_lag": "1h", "feed": "delta"}, Survey(), "fail", "lower read_lag"),
        ({"tier": "critical"}, Survey(seconds=160), "fail", "No interval is short enough"),
        ({"trust_versions": False, "deep_sweep_interval": "1d"}, Survey(), "fail", "a listing verifies nothing"),
        (SLOW | {"trust_versions": False}, Survey(is_complete=True), "ok", "a deep sweep verifies"),
        ({}, Survey(seconds=5), "warn", "no whole listing was timed"),
        ({"trust_versions": False, "requests_per_second": 1}, LARGE, "fail warn", "raise requests_per_second"),
        ({"requests_per_second": 0.1}, LARGE, "ok fail", "documents are hidden"),
        ({"tier": "critical", "permission_interval": "5m"}, LARGE, "ok", "can be met"),
    ],
)
def test_budgets(keys, survey, levels, words):
    config = validate_config({"sources": {"cms": {"kind": "http", "url": "http://127.0.0.1:9"} | keys}})
    findings = list(judge(open_sources(config)["cms"], survey))
    assert [finding.level for finding in findings] == levels.split()
    assert words in " ".join(f"{finding.message} {finding.remedy}" for finding in findings)
