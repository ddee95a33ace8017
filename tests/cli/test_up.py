"""`freshdex up`, with its own servers and the default model."""

import shutil
import signal
import socket
from pathlib import Path

import orjson
import psutil
import pytest

from tests.support.command import Command, free_ports, is_alive, run
from tests.support.waiting import eventually

HANDBOOK = Path(__file__).parents[2] / "examples" / "handbook"


@pytest.fixture
def project(tmp_path):
    shutil.copytree(HANDBOOK, tmp_path / "docs")
    return tmp_path


def assert_one_message(outcome, *parts):
    status, _, errors = outcome
    assert status != 0
    assert errors.count("\n") == 1, errors
    assert all(part in errors for part in parts), errors


async def test_the_main_job_from_start_to_ctrl_c(project):
    (project / "docs/broken.md").write_bytes(bytes(range(256)))
    async with Command.running("up", "./docs", cwd=project) as up:
        await up.prints(f'search --url {up.url} "your question"')
        assert "docs/broken.md: not indexed: it holds binary data" in up.output
        env = {"FRESHDEX_URL": up.url}

        status, output, _ = await run("search", "how long do I have to get my money back?", env=env)
        assert status == 0
        assert output.startswith("1. docs/billing/refunds.md")
        assert "(last verified " in output.splitlines()[0]

        (project / "docs/parking.txt").write_text("\x1b[2J" + "Bicycles are kept in the cellar. " * 9)
        await up.shows("bicycles", "parking.txt")
        assert "\x1b" not in (await run("search", "bicycles", env=env))[1]
        assert "docs: healthy" in (await run("status", env=env))[1]
        assert orjson.loads((await run("sweep", "docs", "--json", env=env))[1])["complete"]
        assert_one_message(await run("sweep", "dcos", env=env), "did you mean 'docs'")
        assert_one_message(await run("up", "docs", "--port", free_ports(), cwd=project), "in use by another freshdex")

        everyone = up.descendants()
        listening = [
            connection.laddr.ip
            for process in psutil.Process(up.process.pid).children()
            for connection in process.net_connections("tcp")
            if connection.status == psutil.CONN_LISTEN
        ]
        assert listening == ["127.0.0.1"] * 6
        up.process.send_signal(signal.SIGINT)
        assert await up.process.wait() == 0
        assert not any(map(is_alive, everyone))
    assert "Traceback" not in up.output

    assert "no migrations applied" in (await run("migrate", cwd=project))[1]
    (project / "freshdex.toml").write_text('[embedder]\nkind = "openai"\nmodel = "m"\nurl = "http://127.0.0.1:9"')
    assert_one_message(await run("up", "docs", "--port", free_ports(), cwd=project), "put [embedder] back as it was")


async def test_every_child_is_restarted_and_a_start_after_kill_9_just_works(project):
    async with Command.running("up", "docs", cwd=project) as up:
        await up.prints("Ready")
        for number, name in enumerate(
            ["worker", "detector", "reconciler", "query", "nats-server", "milvus_lite", "postgres"]
        ):
            up.child(name).kill()
            await eventually(lambda count=number: up.output.count("is being restarted") > count)
            (project / "docs/news.md").write_text(f"edition{number}")
            await eventually(up.is_ready)
            await up.shows(f"edition{number}", "news.md")
        everyone = up.descendants()
        up.process.kill()
        await eventually(lambda: not any(map(is_alive, everyone)))
    assert not [log.name for log in project.glob(".freshdex/logs/*") if "Traceback" in log.read_text()]

    (project / "docs/news.md").rename(project / "docs/olds.md")
    async with Command.running("up", "docs", cwd=project) as up:
        await up.prints("Ready")
        assert await up.found("edition6") == {"olds.md"}


async def test_bad_input_gets_one_clear_message(project):
    assert_one_message(await run("up", "nowhere", cwd=project), "nowhere: No such file or directory")
    assert_one_message(await run("up", "docs/README.md", cwd=project), "Not a directory")
    assert_one_message(await run("up", cwd=project), "nothing to index")
    assert_one_message(await run("up", "--config", "none.toml", cwd=project), "cannot read none.toml")
    assert_one_message(await run("serve", "worker", "--port", "0", cwd=project), "servers.postgres is not configured")
    assert_one_message(await run("serve", "query", "--host", "0.0.0.0", cwd=project), "configure [keys]")
    port = free_ports()
    assert_one_message(await run("status", "--url", f"http://127.0.0.1:{port}"), "cannot reach", "freshdex up")
    with socket.create_server(("127.0.0.1", port + 1)):
        assert_one_message(await run("up", "docs", "--port", port, cwd=project), f"port {port + 1}", "already in use")
