"""Output that documents, ids and reasons cannot use to steer the terminal."""

import os
import re
from typing import Any

import orjson
import typer

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BEYOND_A_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_RAW_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def one_line(text: str) -> str:
    """Nor can it forge a line of output, or turn the rest of its own around."""
    return _BEYOND_A_LINE.sub("\ufffd", text)


def to_json(value: Any, *, indent: bool = True) -> str:
    text = orjson.dumps(value, option=orjson.OPT_INDENT_2 if indent else None).decode()
    return _RAW_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def show(text: str) -> None:
    typer.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def complain(problem: object) -> None:
    typer.echo(f"freshdex: {one_line(str(problem))}", err=True)
