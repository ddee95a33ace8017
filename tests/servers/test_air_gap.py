import asyncio
import shutil

from freshdex.embedders import LocalSettings
from freshdex.embedders.local.model import find_model
from tests.support.command import Command
from tests.support.toml import write_config


async def test_with_a_model_in_a_folder_no_other_host_is_asked(new_stack, tmp_path):
    """Every proxy, and Hugging Face, is a listener that counts its callers."""
    stack, callers = await new_stack(), []
    stack.write("a.md", "The orchard grows apples.")
    stack.write("b.md", "Invoices are due in thirty days.")
    shutil.copytree((model := find_model(LocalSettings())).folder, tmp_path / "model")
    write_config(
        tmp_path,
        {
            "servers": {key: stack.tables["servers"][key] for key in ("postgres", "nats", "milvus")},
            "embedder": {"model": "./model", "file": model.file, "pooling": "mean"},
        },
    )

    async def count(reader, writer):
        callers.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(count, "127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        env = dict.fromkeys(("HF_ENDPOINT", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url)
        env |= {"HF_HOME": str(tmp_path / "hub"), "no_proxy": "", "NO_PROXY": ""}
        async with Command.running("up", stack.folder, cwd=tmp_path, env=env) as up:
            await up.prints("Ready")
            assert (await up.search("fruit trees", mode="dense"))[0]["doc_id"] == "a.md"
    assert not callers
    assert not (tmp_path / "hub").exists()
