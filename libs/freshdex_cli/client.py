"""Calls the query service."""

import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.parse import quote, urlsplit

import orjson

from freshdex.errors import FreshdexError

DEFAULT_PORT = 8700
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"


class Client:
    def __init__(self, url: str, *, key: str | None = None, timeout: float | None = 120.0) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._key = (key or os.environ.get("FRESHDEX_API_KEY", "")).strip()
        self._timeout = timeout

    def call(self, method: str, path: str, body: object = None) -> Any:
        try:
            data = None if body is None else orjson.dumps(body)
            request = urllib.request.Request(
                self._url + path, data, {"Content-Type": "application/json"}, method=method
            )
            if self._key:
                request.add_unredirected_header("Authorization", f"Bearer {self._key}")
            is_local = urlsplit(self._url).hostname in ("127.0.0.1", "localhost", "::1")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
            with opener.open(request, timeout=self._timeout) as response:
                return orjson.loads(response.read())
        except urllib.error.HTTPError as error:
            raise FreshdexError(self._problem(error)) from error
        except orjson.JSONDecodeError as error:
            raise FreshdexError(f"{self._url} answered, but not as freshdex does") from error
        except (OSError, HTTPException, ValueError) as error:
            reason = getattr(error, "reason", error)
            raise FreshdexError(
                f"cannot reach {self._url}: {getattr(reason, 'strerror', None) or reason}. "
                "Start `freshdex up`, or name the service with --url."
            ) from error

    def on_source(self, method: str, source: str, action: str, body: object = None) -> Any:
        return self.call(method, f"/v1/sources/{quote(source, safe='')}/{action}", body)

    def sources(self, named: str | None) -> list[str]:
        return [named] if named else list(self.call("GET", "/v1/status")["sources"])

    def failures(self, source: str) -> Iterator[dict[str, str]]:
        after = ""
        while after is not None:
            page = self.on_source("GET", source, f"failures?after={quote(after, safe='')}")
            yield from page["failures"]
            after = page["next"]

    def _problem(self, error: urllib.error.HTTPError) -> str:
        if error.code == 401:
            return "the service wants a valid API key: set FRESHDEX_API_KEY"
        if error.headers.get_content_type() == "application/problem+json":
            return str(orjson.loads(error.read())["detail"])
        return f"{self._url} answered {error.code} {error.reason}"
