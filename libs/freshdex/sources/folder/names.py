"""Paths to ids and back. Bytes of a name that are not UTF-8 appear in its id as `\\xNN`."""

import os
import re

_ESCAPE = re.compile(rb"\\x([89a-f][0-9a-f])")


def to_id(path: str) -> str:
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def to_paths(doc_id: str) -> list[str]:
    """The paths that have this id: a name may also hold a real backslash."""
    literal = doc_id.encode()
    unescaped = _ESCAPE.sub(lambda match: bytes.fromhex(match[1].decode()), literal)
    return [path for path in map(os.fsdecode, dict.fromkeys([literal, unescaped])) if to_id(path) == doc_id]
