"""A private Postgres."""

import asyncio
import os
import pwd
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from freshdex.errors import FreshdexError
from freshdex_cli.embedded.child import Program
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir
from freshdex_cli.embedded.install import from_conda_forge, installed

_OLDEST = 14
_INSTALLED = 18
_USER = "freshdex"
_SETTINGS = (
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "max_connections=200",
    "timezone=UTC",
    "log_checkpoints=off",
    "log_min_error_statement=panic",  # statements hold documents' text
    "log_error_verbosity=terse",
)


async def prepare(directory: DataDir, port: int, console: Console, resources: ExitStack) -> tuple[Program, str]:
    """The program to run, and the address to reach it at."""
    home = directory.folder("postgres")
    reachable, options = str(home), dict[str, Any](cwd="/")
    if os.geteuid() == 0:
        # Postgres refuses to run as root. An open descriptor lets another user into this one folder,
        # while those above it stay closed.
        nobody = pwd.getpwnam("nobody")
        if home.stat().st_uid != nobody.pw_uid:
            for path in (home, *home.rglob("*")):
                os.lchown(path, nobody.pw_uid, nobody.pw_gid)
        descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
        resources.callback(os.close, descriptor)
        reachable = f"/proc/self/fd/{descriptor}"
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "pass_fds": [descriptor]}

    version_file = home / "data" / "PG_VERSION"
    programs = await _programs(int(version_file.read_text()) if version_file.exists() else None, options, console)
    password = directory.secret("postgres")
    if not version_file.exists():
        await asyncio.to_thread(_create, programs, home, reachable, password, options)
    program = Program(
        "postgres",
        [str(programs / "postgres"), "-D", f"{reachable}/data", "-p", str(port), *(f"--{s}" for s in _SETTINGS)],
        environment={"LC_ALL": "C"},
        stop_signal=signal.SIGINT,
        orphan_signal=signal.SIGQUIT,
        options=options,
        before_start=partial(_drop_stale_lock, home / "data" / "postmaster.pid"),
    )
    return program, f"postgresql://{_USER}:{password}@127.0.0.1:{port}/postgres?sslmode=disable"


async def _programs(major: int | None, options: dict[str, Any], console: Console) -> Path:
    """Data opens only with the major version that wrote it."""
    for folder in _on_this_machine():
        found = await asyncio.to_thread(_major_version, folder, options)
        if found == major or (major is None and found >= _OLDEST):
            return folder
    major = major or _INSTALLED
    folder = await installed(f"postgresql-{major}", console, from_conda_forge(f"postgresql {major}.*")) / "bin"
    if not await asyncio.to_thread(_major_version, folder, options):
        raise FreshdexError(
            f"cannot run {folder / 'postgres'} as an unprivileged user: set FRESHDEX_CACHE_DIR to a folder it can reach"
        )
    return folder


def _on_this_machine() -> Iterator[Path]:
    if found := shutil.which("postgres"):
        yield Path(found).resolve().parent
    yield from sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def _major_version(folder: Path, options: dict[str, Any]) -> int:
    """0 unless both programs are there and can be run."""
    with suppress(OSError, subprocess.CalledProcessError):
        output = subprocess.check_output([folder / "postgres", "-V"], text=True, stderr=subprocess.DEVNULL, **options)
        if (folder / "initdb").exists() and (number := re.search(r"\d+", output)):
            return int(number[0])
    return 0


def _create(programs: Path, home: Path, reachable: str, password: str, options: dict[str, Any]) -> None:
    """In a folder that is renamed at the end, so that a kill leaves no half-made database."""
    for abandoned in home.glob("new-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    draft = f"new-{os.getpid()}"
    (password_file := home / "password").write_text(password)
    password_file.chmod(0o644)  # its folder is private
    try:
        done = subprocess.run(
            [
                programs / "initdb",
                *("-D", f"{reachable}/{draft}", "-U", _USER, "-E", "UTF8", "--no-locale"),
                *("--auth=scram-sha-256", f"--pwfile={reachable}/password"),
            ],
            capture_output=True,
            text=True,
            check=False,
            start_new_session=True,
            **options,
        )
    finally:
        password_file.unlink()
    if done.returncode:
        raise FreshdexError(f"cannot create the database: {' '.join(done.stderr.split())}")
    (home / draft).rename(home / "data")


def _drop_stale_lock(file: Path) -> None:
    """Postgres would take a zombie, or a stranger with the same id, for a running server."""
    with suppress(FileNotFoundError):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied, ValueError):
            if Path(psutil.Process(int(file.read_text().partition("\n")[0])).cwd()) == file.parent.resolve():
                return
        file.unlink()
