"""Turns a file into the text that the registry stores: Markdown or plain text, and its metadata."""

import re
import tomllib
from dataclasses import dataclass, field
from typing import Any

import orjson
import yaml

from freshdex.content.decode import decode
from freshdex.domain import Metadata
from freshdex.errors import RefusedError

MARKDOWN = "text/markdown"
PLAIN = "text/plain"
NO_TEXT = "it holds no text"

_MEDIA_TYPES = {"md": MARKDOWN, "markdown": MARKDOWN, "mdx": MARKDOWN, "txt": PLAIN, "text": PLAIN}
_MAX_FRONT_MATTER = 32_000
_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Parsed:
    body: str
    media_type: str
    metadata: Metadata = field(default_factory=dict)


def media_type_of(name: str) -> str | None:
    """The type of a file by its name, or None if it is not one that can be read."""
    _, dot, suffix = name.rpartition(".")
    return _MEDIA_TYPES.get(suffix.lower()) if dot else None


def parse(content: bytes, media_type: str) -> Parsed:
    if media_type not in (MARKDOWN, PLAIN):
        raise RefusedError(f"its type, {media_type}, is not supported")
    text = decode(content)
    metadata, body = _split_front_matter(text) if media_type == MARKDOWN else ({}, text)
    if not body.strip():
        raise RefusedError(NO_TEXT)
    return Parsed(body, media_type, metadata)


class _LoaderWithoutAliases(yaml.SafeLoader):
    """A few lines of aliases can expand to gigabytes."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases are not read")
        return super().compose_node(parent, index)


def _split_front_matter(text: str) -> tuple[Metadata, str]:
    """What looks like front matter and is not a table of values stays in the text, so nothing is lost."""
    match = _FRONT_MATTER.match(text, 0, _MAX_FRONT_MATTER)
    if not match:
        return {}, text
    fence, table = match[1], match[2] or ""
    try:
        values = tomllib.loads(table) if fence == "+++" else yaml.load(table, _LoaderWithoutAliases)
        metadata = orjson.loads(orjson.dumps(values, default=str, option=orjson.OPT_NON_STR_KEYS))
    except Exception:  # noqa: BLE001 - the constructors of YAML's tags raise errors of every kind
        return {}, text
    if not table.strip():
        return {}, text[match.end() :]
    return (metadata, text[match.end() :]) if isinstance(metadata, dict) else ({}, text)
