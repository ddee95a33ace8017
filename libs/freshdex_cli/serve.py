"""`freshdex serve`."""

import asyncio
import gc
import importlib
import os
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import uvloop

from freshdex.config import Config
from freshdex.config.oidc import is_loopback
from freshdex.errors import ConfigError
from freshdex.runtime.service import Service, serving
from freshdex.telemetry.redaction import conceal
from freshdex.telemetry.setup import telemetry

_LOG_LEVELS = ("debug", "info", "warning", "error")


def run_service(name: str, config: Config, host: str, port: int, *, linger: float, supervised: bool) -> None:
    if name == "query" and config.is_open and not is_loopback(host):
        raise ConfigError(
            f"anyone who reaches {host or 'this host'} could read every document: configure [keys] or [oidc] first"
        )
    if (level := os.environ.get("FRESHDEX_LOG_LEVEL", "info").lower()) not in _LOG_LEVELS:
        raise ConfigError(f"FRESHDEX_LOG_LEVEL must be one of {', '.join(_LOG_LEVELS)}")
    package = importlib.import_module(f"freshdex_{name}")
    service = package.SERVICE_OF_STACK if supervised and name == "query" else package.SERVICE
    conceal(config)
    with telemetry(name, level):
        uvloop.run(until_signalled(_serve(service, config, host, port, linger)))


async def until_signalled(work: Coroutine[Any, Any, None]) -> None:
    """The first signal cancels the work. Later ones do not cut its clean-up short."""
    task = asyncio.ensure_future(work)
    signalled = False

    def stop() -> None:
        nonlocal signalled
        if not signalled:
            signalled = task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await task


async def _serve(service: Service[Any], config: Config, host: str, port: int, linger: float) -> None:
    async with serving(service, config, host, port) as running:
        gc.freeze()  # or each full collection stalls a request while it walks the imported libraries
        gc.set_threshold(20_000)  # the default collects several times in each search
        try:
            await asyncio.Event().wait()
        finally:
            running.is_leaving = True
            await asyncio.sleep(linger)  # a load balancer learns of the stop a little later
