"""`/metrics`. What tells of sources is for admins."""

import asyncio

from aiohttp import web

from freshdex.telemetry import exposition
from freshdex_query.operations import Api
from freshdex_query.stack import StackMetrics


async def own_metrics(api: Api, request: web.Request) -> bytes:
    return await asyncio.to_thread(exposition.everything if await _is_admin(api, request) else exposition.public)


async def stack_metrics(stack: StackMetrics, api: Api, request: web.Request) -> bytes:
    if await _is_admin(api, request):
        return await stack.read(api.runtime)
    return await asyncio.to_thread(lambda: exposition.merged({"query": exposition.public()}))


async def _is_admin(api: Api, request: web.Request) -> bool:
    """A wrong key fails the scrape, which an operator notices sooner than missing series."""
    if not api.runtime.config.is_open and "Authorization" not in request.headers:
        return False
    await api.gatekeeper.authorise(request, "admin")
    return True
