"""Counts the requests to a test's server, and spoils those that it is told to."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Iterator
from contextlib import contextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

Fault = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Faults:
    def __init__(self) -> None:
        self.requests = 0
        self._spoilt: tuple[Container[int], Fault] | None = None

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        number, self.requests = self.requests, self.requests + 1
        return await (self._spoilt[1] if self._spoilt and number in self._spoilt[0] else handler)(request)

    @contextmanager
    def spoiling(self, fault: Fault, first: int, count: int = 10**9) -> Iterator[None]:
        """`first` counts from the next request, which is 0."""
        self._spoilt = range(self.requests + first, self.requests + first + count), fault
        try:
            yield
        finally:
            self._spoilt = None


async def server_error(_request: web.Request) -> web.StreamResponse:
    return web.Response(status=500)


async def not_found(_request: web.Request) -> web.StreamResponse:
    return web.Response(status=404)


async def cut_short(request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "application/json", "Content-Length": "1000"})
    await response.prepare(request)
    await response.write(b"{")
    await asyncio.sleep(0)
    if request.transport:
        request.transport.close()
    return response
