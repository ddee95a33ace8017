"""`freshdex status --watch`."""

import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from freshdex.client.errors import UnavailableError
from freshdex_cli.client import Client
from freshdex_cli.moments import stamp
from freshdex_cli.render.status import is_over_budget, status
from freshdex_cli.terminal import complain, one_line, show, to_json

Look = dict[str, Any] | UnavailableError

_OF_THE_CLOCK = {"oldest_age_seconds", "ages", "seconds_unlisted", "listed_at", "sweep_deadline_seconds"}


def watch_status(client: Client, interval: float, *, as_json: bool) -> None:
    console = Console()
    with suppress(KeyboardInterrupt):
        if sys.stdout.isatty() and console.is_interactive and not as_json:
            _redraw(_looks(client, interval, time.sleep), console)
        else:
            _print_changes(_looks(client, interval, _sleep_while_read), as_json=as_json)


def _looks(client: Client, interval: float, sleep: Callable[[float], None]) -> Iterator[Look]:
    """Any other error, such as a refused key, would not pass by itself."""
    while True:
        started = time.monotonic()
        try:
            yield client.call("GET", "/v1/status")
        except UnavailableError as error:
            yield error
        sleep(max(interval, time.monotonic() - started))  # counting a large index takes a while


def _redraw(looks: Iterator[Look], console: Console) -> None:
    last_known = Text()
    with Live(console=console, auto_refresh=False) as live:
        for look in looks:
            if isinstance(look, UnavailableError):
                last_known.stylize("dim")
                frame = Text.assemble((one_line(f"{stamp()}  Still trying: {look}"), "red"), "\n", last_known)
            else:
                frame = last_known = Text.assemble((stamp(), "dim"), "\n", Text.from_ansi(status(look)))
            live.update(frame, refresh=True)


def _print_changes(looks: Iterator[Look], *, as_json: bool) -> None:
    last: object = None
    for look in looks:
        if (essence := "away" if isinstance(look, UnavailableError) else _without_clocks(look)) == last:
            continue
        last = essence
        if isinstance(look, UnavailableError):
            complain(f"{stamp()}: still trying: {look}")
        else:
            show(to_json(look, indent=False) if as_json else f"{stamp()}\n{status(look)}\n")


def _without_clocks(answer: dict[str, Any]) -> object:
    """Time that passes is no change, and neither is a sweep that found what the last one did."""
    return answer | {
        "alerts": [(alert["source"], alert["name"]) for alert in answer["alerts"]],
        "sources": {
            name: {key: value for key, value in source.items() if key not in _OF_THE_CLOCK}
            | {
                "is_over_budget": is_over_budget(source),
                "lanes": [lane["depth"] for lane in source["lanes"]],
                "last_sweep": (source["last_sweep"] or {}) | {"started_at": None, "seconds": None},
            }
            for name, source in answer["sources"].items()
        },
    }


def _sleep_while_read(seconds: float) -> None:
    """With nothing new to write, a reader that has left, as `head` does, would never be noticed."""
    output = select.poll()
    output.register(sys.stdout, select.POLLHUP)
    for _, events in output.poll(seconds * 1000):
        if events & (select.POLLERR | select.POLLHUP):
            sys.exit(0)
        time.sleep(seconds)  # macOS cannot poll a device
