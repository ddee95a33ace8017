"""The few requests that an event can cause."""

import aiohttp
from yarl import URL

from freshdex.errors import TransientError, describe
from freshdex.webclient import open_session, read_up_to

_TIMEOUT = 5.0
_MAX_BYTES = 100_000


async def download(url: URL) -> bytes | None:
    """None if the service refuses. A redirect is a refusal, since it may lead off the service."""
    try:
        async with open_session(timeout=_TIMEOUT) as session, session.get(url, allow_redirects=False) as response:
            if response.status >= 500 or response.status == 429:
                raise TransientError(f"{url.host} answered {response.status}")
            return await read_up_to(response, _MAX_BYTES) if response.status == 200 else None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise TransientError(f"{url.host} gave no answer: {describe(error)}") from error
