"""Indexes a copy of the handbook, changes it, and shows search following each change."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FRESHDEX = Path(sys.executable).with_name("freshdex")
QUESTION = "How long do customers have to get their money back?"


def tour(handbook: Path, url: str) -> None:
    def freshdex(*arguments: str) -> None:
        print(f"\n$ freshdex {subprocess.list2cmdline(arguments)}", flush=True)
        subprocess.run([FRESHDEX, *arguments, "--url", url], check=True)

    def change(description: str) -> None:
        print(f"\n--- {description}, and one second passes.", flush=True)
        time.sleep(1)
        freshdex("search", QUESTION, "-n", "1")

    freshdex("search", QUESTION, "-n", "1")
    refunds = handbook / "billing" / "refunds.md"
    refunds.write_text(refunds.read_text().replace("30 days", "45 days"))
    change("refunds.md is edited to say 45 days")
    returns = refunds.rename(refunds.with_name("returns.md"))
    change("It is renamed to returns.md")
    returns.unlink()
    change("It is deleted")
    freshdex("status")


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        handbook = shutil.copytree(Path(__file__).with_name("handbook"), Path(scratch, "handbook"))
        print("$ freshdex up ./handbook", flush=True)
        command = [str(FRESHDEX), "up", "handbook", "--port", str(port)]
        with subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, text=True) as up:
            try:
                for line in up.stdout or ():
                    print(line, end="", flush=True)
                    if line.startswith("Ready"):
                        break
                else:
                    sys.exit("freshdex did not start")
                tour(handbook, f"http://127.0.0.1:{port}")
            finally:
                up.terminate()
                up.communicate()
    print("\nNow try your own folder: .venv/bin/freshdex up ./docs")


if __name__ == "__main__":
    main()
