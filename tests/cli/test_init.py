"""`freshdex init`."""

import re

from freshdex_cli.configuration import load_config
from tests.support.command import run


async def test_without_arguments_it_takes_docs_and_never_overwrites(tmp_path, monkeypatch):
    (tmp_path / "docs").mkdir()
    status, output, _ = await run("init", cwd=tmp_path)
    assert status == 0
    assert output.endswith("freshdex up\n")
    written = (file := tmp_path / "freshdex.toml").read_text()
    assert load_config(file).sources["docs"].path == tmp_path / "docs"

    status, _, errors = await run("init", ".", cwd=tmp_path)
    assert (status, file.read_text()) == (1, written)
    assert "exists already" in errors

    for name in re.findall(r"\$\{(\w+)\}", written):
        monkeypatch.setenv(name, "something")
    file.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", written))
    uncommented = load_config(file)
    assert (uncommented.embedder.kind, uncommented.sources["docs"].tier) == ("openai", "critical")
    assert uncommented.keys


async def test_any_folder_name_comes_back_as_it_was(tmp_path):
    names = [
        'say "hi"\\',
        "a.b c",
        "etc/~",
        "${HOME}",
        "$${HOME}",
        "line\nbreak\x7f",
        "文書😀",
        "x/d",
        "y/d",
        "n" * 200,
    ]
    for name in names:
        (tmp_path / name).mkdir(parents=True)
    status, output, _ = await run("init", *names, "x/d/", "--config", "etc/my file.toml", cwd=tmp_path)
    assert status == 0
    assert output.endswith("up --config 'etc/my file.toml'\n")
    sources = load_config(tmp_path / "etc/my file.toml").sources
    assert [source.path for source in sources.values()] == [tmp_path / name for name in names]


async def test_a_missing_folder_writes_nothing(tmp_path):
    assert await run("init", "dcos", cwd=tmp_path) == (1, "", "freshdex: dcos is not a folder\n")
    assert not list(tmp_path.iterdir())
