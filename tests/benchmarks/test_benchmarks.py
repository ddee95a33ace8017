"""The benchmarks run to their last figure on a tiny input. No time is judged, and no peer is installed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.text import prose, sections


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.test"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    for commit in range(2):
        for number in range(30):
            (folder / f"{number}.md").write_text(sections(prose(number), prose((number, commit))))
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Edit"], check=True)
    return folder


@pytest.mark.parametrize(
    ("command", "last_row"),
    [
        ("benchmarks {} --systems freshdex --edits 2 --storms 0 --large-storm 50", r"30 renames \| 0 \|"),
        ("benchmarks.commands {} --rounds 1", r"\| doctor \| \d"),
        ("benchmarks.search --chunks 500 --rounds 2 --rest 0", r"\| with \| hybrid \| command line \| \d"),
        ("benchmarks.sweep --ids 1500", r"\| 1,500 \| \d"),
        ("benchmarks.intake --webhooks 20 --rounds 1 --connections 4", r"\| 4 \| \d"),
        ("benchmarks.workers --documents 10 --delay 10", r"Ratio: \d"),
        ("benchmarks.cdc {} --changes 1 --rows 10", r"10 rows in one transaction: \d"),
        ("benchmarks.costs {}", r"\| chunks \| \d"),
        ("benchmarks.lag --changes 1", r"(?i)delete"),
        ("benchmarks.formats --paragraphs 5", r"(?i)pdf"),
    ],
    ids=lambda value: value.split()[0] if value.startswith("benchmarks") else "",
)
def test_it_reaches_its_last_row(repository, command, last_row):
    arguments = [sys.executable, "-m", *(word.format(repository) for word in command.split())]
    done = subprocess.run(arguments, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert re.search(last_row, done.stdout), done.stdout
