"""The `freshdex` command, run as a user runs it."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

import psutil

from freshdex_cli.embedded.servers import free_port
from tests.support.api import Api
from tests.support.waiting import eventually

FRESHDEX = Path(sys.executable).with_name("freshdex")


async def run(*arguments, cwd=None, env=None):
    """The exit status, the output and the errors."""
    process = await asyncio.create_subprocess_exec(
        FRESHDEX, *map(str, arguments), stdout=PIPE, stderr=PIPE, cwd=cwd, env=os.environ | (env or {})
    )
    try:
        output, errors = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return process.returncode, output.decode(), errors.decode()


def free_ports():
    return free_port(in_a_row=2)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Command(Api):
    """A command that keeps running and listens on a port."""

    def __init__(self, process, port):
        self.process = process
        self.url = f"http://127.0.0.1:{port}"
        self.output = ""

    @classmethod
    @asynccontextmanager
    async def running(cls, *arguments, cwd, env=None, port=None):
        port = port or free_ports()
        process = await asyncio.create_subprocess_exec(
            *(FRESHDEX, *map(str, arguments), "--port", str(port)),
            stdout=PIPE,
            stderr=STDOUT,
            cwd=cwd,
            env=os.environ | (env or {}),
        )
        command = cls(process, port)
        reading = asyncio.create_task(command._read())
        try:
            yield command
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()
            await reading

    async def prints(self, text):
        await eventually(lambda: text in self.output or self.process.returncode is not None, timeout=180)
        assert text in self.output, self.output

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def child(self, name):
        (child,) = (
            child
            for child in psutil.Process(self.process.pid).children()
            if any(os.path.basename(word) == name for word in child.cmdline()[:6])
        )
        return child

    async def _read(self):
        async for line in self.process.stdout:
            self.output += line.decode()
