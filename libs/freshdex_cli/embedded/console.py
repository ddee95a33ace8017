"""What `freshdex up` shows."""

import time

import rich.console

from freshdex_cli.terminal import one_line

_REPEAT_AFTER = 60.0
_WARNINGS_PER_MINUTE = 20


class Console:
    def __init__(self) -> None:
        self.terminal = rich.console.Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._warned_at: dict[str, float] = {}

    def say(self, message: str, style: str | None = None) -> None:
        self.terminal.print(one_line(message), style=style)

    def warn(self, message: str) -> None:
        """The log files hold every warning. The terminal gets each once, and no flood."""
        now = time.monotonic()
        self._warned_at = {text: at for text, at in self._warned_at.items() if now - at < _REPEAT_AFTER}
        if message in self._warned_at or len(self._warned_at) >= _WARNINGS_PER_MINUTE:
            return
        self._warned_at[message] = now
        self.say(message, "yellow")
        if len(self._warned_at) == _WARNINGS_PER_MINUTE:
            self.say("Further warnings go to the logs in the data directory.", "yellow")
