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

OLDEST = 14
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
    reachable, options = str(home), _unprivileged()
    if os.geteuid() == 0:
        # Postgres refuses to run as root. An open descriptor lets another user into this one folder,
        # while those above it stay closed.
        if home.stat().st_uid != options["user"]:
            for path in (home, *home.rglob("*")):
                os.lchown(path, options["user"], options["group"])
        descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
        resources.callback(os.close, descriptor)
        reachable = f"/proc/self/fd/{descriptor}"
        options["pass_fds"] = [descriptor]

    major, programs = await asyncio.to_thread(choose, directory.path)
    programs = programs or await _install(major, console)
    password = directory.secret("postgres")
    if not _version_file(directory.path).exists():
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


def choose(data_dir: Path) -> tuple[int, Path | None]:
    """The major version, and its programs if the machine has them. Data opens only with the version that wrote it."""
    major = int(file.read_text()) if (file := _version_file(data_dir)).exists() else None
    for folder in _on_this_machine():
        found = _major_version(folder)
        if found == major or (major is None and found >= OLDEST):
            return found, folder
    return major or _INSTALLED, None


def package(major: int) -> str:
    return f"postgresql-{major}"


def _version_file(data_dir: Path) -> Path:
    return data_dir / "postgres" / "data" / "PG_VERSION"


def _unprivileged() -> dict[str, Any]:
    if os.geteuid():
        return {"cwd": "/"}
    nobody = pwd.getpwnam("nobody")
    return {"cwd": "/", "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


async def _install(major: int, console: Console) -> Path:
    folder = await installed(package(major), console, from_conda_forge(f"postgresql {major}.*")) / "bin"
    if not await asyncio.to_thread(_major_version, folder):
        raise FreshdexError(
            f"cannot run {folder / 'postgres'} as an unprivileged user: set FRESHDEX_CACHE_DIR to a folder it can reach"
        )
    return folder


def _on_this_machine() -> Iterator[Path]:
    if found := shutil.which("postgres"):
        yield Path(found).resolve().parent
    yield from sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def _major_version(folder: Path) -> int:
    """0 unless both programs are there and can be run."""
    with suppress(OSError, subprocess.CalledProcessError):
        output = subprocess.check_output(
            [folder / "postgres", "-V"], text=True, stderr=subprocess.DEVNULL, **_unprivileged()
        )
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
