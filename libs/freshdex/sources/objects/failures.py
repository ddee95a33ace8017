"""What a store's failure means. obstore gives most of it only as text."""

import re

from freshdex.errors import SourceUnavailableError, TransientError

_THROTTLE_PAUSE = 2.0
"""obstore does not pass on a Retry-After header."""
_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_ODD_KEY = re.compile(r"Encountered object with invalid path: (.+)")
_QUERY = re.compile(r"(https?://[^\s?]+)\?\S+")
"""It may hold a signature."""


class Failure:
    def __init__(self, error: Exception) -> None:
        self._text = str(error).partition("\n\nDebug source")[0]
        self.status = int(match[1]) if (match := _STATUS.search(self._text)) else None
        self.code = match[1] if (match := _CODE.search(self._text)) else ""

    def __str__(self) -> str:
        if odd := _ODD_KEY.search(self._text):
            return f"{odd[1]}. Rename that object, or choose a prefix without it."
        if self.status:
            return f"the store answered {self.status} {self.code}".rstrip()
        return _QUERY.sub(r"\1", " ".join(self._text.split()))

    def raise_if_throttled(self) -> None:
        if self.status in (429, 503):
            raise TransientError(f"{self}: throttled", retry_after=_THROTTLE_PAUSE)

    def of_source(self, root: str) -> SourceUnavailableError:
        return SourceUnavailableError(f"cannot list {root}: {self}")
