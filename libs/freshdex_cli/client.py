"""Calls the query service with urllib, which is imported far sooner than the typed client."""

import urllib.error
import urllib.request
from collections.abc import Iterator
from datetime import datetime
from http.client import HTTPException
from typing import Any

import orjson

from freshdex.client.address import DEFAULT_URL, Address, route
from freshdex.client.errors import InvalidRequestError

__all__ = ["DEFAULT_URL", "Client"]


class Client:
    def __init__(self, url: str, *, key: str | None = None, timeout: float | None = 120.0) -> None:
        self._address = Address(url, key)
        self._timeout = timeout

    def call(self, method: str, path: str, body: object = None) -> Any:
        address = self._address
        try:
            data = None if body is None else orjson.dumps(body)
            request = urllib.request.Request(address.url + path, data, method=method)
            for name, value in address.headers.items():
                request.add_unredirected_header(name, value)
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if address.is_loopback else None))
            with opener.open(request, timeout=self._timeout) as response:
                return orjson.loads(response.read())
        except urllib.error.HTTPError as error:
            raise address.refusal(error.code, error.read()) from error
        except orjson.JSONEncodeError as error:
            raise InvalidRequestError(f"an argument cannot be sent: {error}") from error
        except orjson.JSONDecodeError as error:
            raise address.stranger() from error
        except (OSError, HTTPException, ValueError) as error:
            reason = getattr(error, "reason", error)
            raise address.unreachable(getattr(reason, "strerror", None) or reason) from error

    def on_source(self, method: str, source: str, action: str, body: object = None) -> Any:
        return self.call(method, route("sources", source, action), body)

    def sources(self, named: str | None) -> list[str]:
        return [named] if named else list(self.call("GET", "/v1/status")["sources"])

    def failures(self, source: str) -> Iterator[dict[str, str]]:
        after = ""
        while after is not None:
            page = self.call("GET", route("sources", source, "failures", after=after))
            yield from page["failures"]
            after = page["next"]

    def history(
        self, source: str | None, kinds: list[str], since: datetime | None, until: datetime | None
    ) -> Iterator[list[dict[str, Any]]]:
        """The pages that hold events."""
        times = {name: moment.isoformat() for name, moment in (("since", since), ("until", until)) if moment}
        after = 0
        while after is not None:
            page = self.call("GET", route("history", source=source, kind=kinds, after=str(after), **times))
            if page["events"]:
                yield page["events"]
            after = page["next"]
