import sys
from dataclasses import replace

from freshdex_cli.embedded import child
from freshdex_cli.embedded.child import Child, Program
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.servers import _milvus_lite, _nats, free_port
from tests.support.waiting import eventually

LINGERS = [sys.executable, "-uc", "import time; print('it is broken'); time.sleep(600)"]


async def test_a_child_that_lives_on_after_its_last_words_is_restarted(tmp_path):
    lines = []
    program = Program("server", LINGERS, on_line=lines.append, last_words=["broken"])
    with DataDir.locked(tmp_path) as directory:
        async with Child.running(program, directory, Console()):
            await eventually(lambda: len(lines) > 1)


async def test_a_nats_that_has_served_no_stream_since_its_start_is_restarted(tmp_path, monkeypatch):
    monkeypatch.setattr(child, "_PROBE_EVERY", 0.01)
    monkeypatch.setattr("freshdex.bus._TIMEOUT", 0.1)
    lines = []
    with DataDir.locked(tmp_path) as directory:
        program, _ = await _nats(directory, port := free_port(), Console())
        assert not await program.is_stuck(), "one that is still starting is left alone"
        without_jetstream = [program.command[0], "-a", "127.0.0.1", "-p", str(port)]
        program = replace(program, command=without_jetstream, on_line=lines.append)
        async with Child.running(program, directory, Console()):
            await eventually(lambda: sum("Server is ready" in line for line in lines) > 1)


def test_a_server_gets_a_port_that_no_outgoing_connection_can_take():
    lowest_handed_out = 32768  # by Linux; other systems start higher
    assert max(free_port() for _ in range(100)) < lowest_handed_out


def test_a_half_made_collection_is_removed_before_milvus_lite_starts(tmp_path):
    with DataDir.locked(tmp_path) as directory:
        for name, file in (("half", "schema.json.tmp"), ("whole", "schema.json")):
            (folder := directory.folder("milvus") / "collections" / name).mkdir(parents=True)
            (folder / file).touch()
        _milvus_lite(directory)[0].before_start()
        assert [path.name for path in folder.parent.iterdir()] == ["whole"]
