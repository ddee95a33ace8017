"""When a document counts as deleted."""

from collections.abc import Awaitable, Callable

from freshdex.sources.base import Document


async def fetch_unless_gone(
    fetch: Callable[[], Awaitable[Document | None]], check_root: Callable[[], Awaitable[None]]
) -> Document | None:
    """The root may come back between a fetch and its check, so only an absence on both sides of the check counts."""
    if (document := await fetch()) is not None:
        return document
    await check_root()
    return await fetch()
