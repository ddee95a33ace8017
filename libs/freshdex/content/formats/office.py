"""What Word, PowerPoint and Excel files share."""

import io
import zipfile
from typing import Any

from lxml import etree

from freshdex.content.parsed import ENCRYPTED, MAX_UNPACKED_BYTES
from freshdex.errors import RefusedError, TooLargeError

MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_FORMULA_PARTS = {"num": "({})", "den": "/({})", "sup": "^({})", "sub": "_({})", "rad": "√({})", "d": "({})"}


def open_package(content: bytes) -> io.BytesIO:
    if content.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise RefusedError(ENCRYPTED)
        raise RefusedError("it is in the format of Office 97-2003: save it in the current one")
    with zipfile.ZipFile(stream := io.BytesIO(content)) as package:
        if (size := sum(member.file_size for member in package.infolist())) > MAX_UNPACKED_BYTES:
            raise TooLargeError(f"it unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}: split it")
    stream.seek(0)
    return stream


def parse_xml(xml: bytes) -> Any:
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False, huge_tree=True))


def formula(element: Any) -> str:
    """An equation on one line."""
    name = str(element.tag).removeprefix(MATH)
    if name == "t":
        return element.text or ""
    if name == "chr":  # of a sum, for one
        return str(element.get(f"{MATH}val", ""))
    if name.endswith(("}del", "}moveFrom")) or not (text := "".join(map(formula, element))):
        return ""
    return _FORMULA_PARTS.get(name, "{}").format(text)
