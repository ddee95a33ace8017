"""Bytes to text."""

import unicodedata

import chardet

from freshdex.errors import RefusedError


def decode(data: bytes) -> str:
    """The same text whichever encoding and line endings it was saved with."""
    encoding = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=max(1, len(data)), prefer_superset=True
    )["encoding"]
    if encoding is None:
        raise RefusedError("it holds binary data, not text")
    text = data.decode(encoding, errors="replace").removeprefix("\ufeff")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", ""))
