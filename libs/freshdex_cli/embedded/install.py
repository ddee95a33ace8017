"""Finds a server's program on this machine, or installs it without root."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from freshdex.errors import FreshdexError, describe
from freshdex_cli.embedded.console import Console

Installer = Callable[[Path], Awaitable[None]]

_COMPLETE = ".complete"


def cache_dir() -> Path:
    if chosen := os.environ.get("FRESHDEX_CACHE_DIR"):
        return Path(os.path.abspath(chosen))
    if os.geteuid() == 0:  # Postgres runs as another user, who cannot reach root's home
        return Path("/var/cache/freshdex")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "freshdex")


def is_installed(name: str) -> bool:
    return (cache_dir() / name / _COMPLETE).exists()


async def installed(name: str, console: Console, *installers: Installer) -> Path:
    """The folder whose `bin` holds the package, from the first installer that has it."""
    prefix = cache_dir() / name
    if is_installed(name):
        return prefix
    problems = []
    try:
        with _usual_permissions():
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with (prefix.parent / f"{name}.lock").open("w") as lock:
                await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
                if is_installed(name):
                    return prefix
                console.say(f"Installing {name} into {prefix.parent}")
                for install in installers:
                    shutil.rmtree(prefix, ignore_errors=True)
                    try:
                        await install(prefix)
                    except Exception as error:  # noqa: BLE001 - the next installer may have it
                        problems.append(" ".join(describe(error).split()))
                    else:
                        (prefix / _COMPLETE).touch()
                        return prefix
    except OSError as error:
        problems.append(f"{error.strerror}: {prefix.parent}; FRESHDEX_CACHE_DIR names another folder")
    raise FreshdexError(
        f"cannot install {name} ({'; '.join(problems)}). Put it on the PATH, or name a server under [servers]."
    )


def from_conda_forge(spec: str) -> Installer:
    async def install(prefix: Path) -> None:
        import rattler

        downloads = prefix.parent / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    return install


def from_debian(package: str) -> Installer:
    """For a package with one static program. Private lists keep the machine's own apt state untouched."""

    def unpack(prefix: Path) -> None:
        with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
            for folder in ("lists/partial", "cache/archives/partial"):
                Path(scratch, folder).mkdir(parents=True)
            apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}/cache"]
            _run([*apt, "update"], scratch, may_fail=True)  # one unreachable repository need not be ours
            _run([*apt, "download", package], scratch)
            _run(["dpkg", "-x", str(next(Path(scratch).glob("*.deb"))), "unpacked"], scratch)
            (prefix / "bin").mkdir(parents=True)
            next(Path(scratch).glob(f"unpacked/usr/*bin/{package}")).rename(prefix / "bin" / package)

    return lambda prefix: asyncio.to_thread(unpack, prefix)


def _run(command: list[str], folder: str, *, may_fail: bool = False) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode and not may_fail:
        raise FreshdexError(f"{command[0]}: {done.stderr.strip()}")


@contextmanager
def _usual_permissions() -> Iterator[None]:
    """Programs installed by root must be runnable by the user that Postgres runs as."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)
