"""A process that is started again when it dies, and that dies with its parent."""

import asyncio
import ctypes
import logging
import logging.handlers
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from subprocess import PIPE, STDOUT
from typing import Any, Self

from freshdex.actors import nap
from freshdex.domain import backoff
from freshdex.errors import FreshdexError
from freshdex_cli.embedded.console import Console
from freshdex_cli.embedded.data_dir import DataDir

_PR_SET_PDEATHSIG = 1
_STOP_SECONDS = 10.0
_STARTS_BEFORE_GIVING_UP = 4
_PROBE_EVERY = 2.0
_FAILED_PROBES = 5
_LOG_BYTES = 10_000_000
_libc = ctypes.CDLL(None)


@dataclass(frozen=True, slots=True)
class Program:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    stop_signal: signal.Signals = signal.SIGTERM
    orphan_signal: signal.Signals = signal.SIGKILL
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments for `subprocess.Popen`."""
    before_start: Callable[[], None] = lambda: None
    on_line: Callable[[str], None] = lambda _line: None
    is_stuck: Callable[[], Awaitable[bool]] | None = None
    """A process of which this is true again and again is killed."""
    last_words: Sequence[str] = ()
    """So is one that prints any of these."""


class _LogFile(logging.handlers.RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, a traceback for each line would bury the warning that names the cause."""


class Child:
    def __init__(self, program: Program, directory: DataDir, console: Console) -> None:
        self._program = program
        self._directory = directory
        self._console = console
        self._log_path = directory.folder("logs") / f"{program.name}.log"
        self._log = _LogFile(self._log_path, maxBytes=_LOG_BYTES, backupCount=1)
        self._process: asyncio.subprocess.Process | None = None
        self._stopping = asyncio.Event()
        self._quick_exits = 0
        self._last_line = ""

    @classmethod
    @asynccontextmanager
    async def running(cls, program: Program, directory: DataDir, console: Console) -> AsyncIterator[Self]:
        child = cls(program, directory, console)
        keeper = asyncio.create_task(child._keep_alive())
        try:
            yield child
        finally:
            child.stop()
            if not (await asyncio.wait([keeper], timeout=_STOP_SECONDS))[0]:
                child._signal(signal.SIGKILL)
            await keeper
            with suppress(OSError):
                child._log.close()

    def stop(self) -> None:
        if not self._stopping.is_set():
            self._stopping.set()
            self._signal(self._program.stop_signal)

    def raise_if_failing(self) -> None:
        if self._quick_exits >= _STARTS_BEFORE_GIVING_UP:
            raise FreshdexError(f"{self._program.name} does not start: {self._last_line} (see {self._log_path})")

    async def wait_until(self, is_ready: Callable[[], Awaitable[bool]]) -> None:
        while not await is_ready():
            self.raise_if_failing()
            await asyncio.sleep(0.05)

    async def _keep_alive(self) -> None:
        while not self._stopping.is_set():
            started, watchdog = time.monotonic(), asyncio.create_task(self._kill_when_stuck())
            try:
                ending = _ending(await self._run_once())
            except OSError as error:
                ending = self._last_line = f"cannot be started: {error}"
            finally:
                watchdog.cancel()
            if self._stopping.is_set():
                return
            self._quick_exits = self._quick_exits + 1 if time.monotonic() - started < 10 else 0
            self._console.warn(f"{self._program.name} {ending}, and is being restarted.")
            await nap(backoff(self._quick_exits, first=0.1, ceiling=3.0), until=self._stopping)

    async def _kill_when_stuck(self) -> None:
        if (is_stuck := self._program.is_stuck) is None:
            return
        failures = 0
        while failures < _FAILED_PROBES:
            await asyncio.sleep(_PROBE_EVERY)
            failures = failures + 1 if await is_stuck() else 0
        self._console.warn(f"{self._program.name} has stopped working.")
        self._signal(signal.SIGKILL)

    async def _run_once(self) -> int:
        program = self._program
        program.before_start()
        self._process = process = await asyncio.create_subprocess_exec(
            *program.command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            env=os.environ | dict(program.environment),
            start_new_session=True,  # Ctrl-C reaches the parent alone, which stops its children in order
            preexec_fn=_die_with_parent(program.orphan_signal),
            **program.options,
        )
        self._directory.note_child(program.name, process.pid)
        if self._stopping.is_set():
            self._signal(program.stop_signal)
        assert process.stdin
        assert process.stdout
        process.stdin.write(program.stdin)
        process.stdin.close()
        while not process.stdout.at_eof():
            with suppress(ValueError):  # a line over the reader's limit is dropped
                if line := (await process.stdout.readline()).decode(errors="replace").rstrip():
                    self._last_line = line
                    self._log.handle(logging.makeLogRecord({"msg": line}))
                    program.on_line(line)
                    if any(words in line for words in program.last_words):
                        self._signal(signal.SIGKILL)
        return await process.wait()

    def _signal(self, number: signal.Signals) -> None:
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)


def _ending(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"


def _die_with_parent(number: signal.Signals) -> Callable[[], None] | None:
    """Elsewhere than on Linux, the next start ends what a killed parent left running."""
    if sys.platform != "linux":
        return None
    prctl, parent = _libc.prctl, os.getpid()

    def arrange() -> None:
        prctl(_PR_SET_PDEATHSIG, int(number))
        if os.getppid() != parent:
            os._exit(1)

    return arrange
