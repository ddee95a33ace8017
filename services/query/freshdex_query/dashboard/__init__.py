"""Serves the dashboard. Its files hold no data and need no key: the page calls the API like any other client."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from freshdex.runtime.http import Route
from freshdex_query.operations import Api

_FOLDER = Path(__file__).with_name("assets")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with no policy allowed, the browser refuses to parse a string as markup
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
    "Referrer-Policy": "same-origin",
}


class _Asset(NamedTuple):
    body: bytes
    media_type: str
    etag: str


@cache
def _assets() -> dict[str, _Asset]:
    """By name, so that no path from a request reaches the file system."""
    return {
        path.relative_to(_FOLDER).as_posix(): _Asset(body, _MEDIA_TYPES[path.suffix], hashlib.sha256(body).hexdigest())
        for path in _FOLDER.rglob("*")
        if path.suffix in _MEDIA_TYPES
        for body in [path.read_bytes()]
    }


async def _serve(api: Api, request: web.Request) -> web.Response:
    api.gatekeeper.refuse_other_sites(request)
    if not (asset := _assets().get(request.match_info.get("name", "index.html"))):
        raise web.HTTPNotFound
    headers = _HEADERS | {"ETag": f'"{asset.etag}"'}
    if any(known.value == asset.etag for known in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    return web.Response(body=asset.body, content_type=asset.media_type, charset="utf-8", headers=headers)


DASHBOARD_ROUTES = (Route("GET", "/", _serve), Route("GET", "/assets/{name:.+}", _serve))
