"""Verifies the OIDC token with which Pub/Sub signs a push."""

import asyncio
import math
import time

import jwt
from yarl import URL

from freshdex.errors import TransientError, UnauthenticatedError
from freshdex.sources.objects.events.download import download
from freshdex.sources.objects.settings import PubSubSettings

_ISSUERS = ("https://accounts.google.com", "accounts.google.com")
_CLOCK_SKEW = 60
_KEYS_LAST = 3600.0
_BETWEEN_DOWNLOADS = 10.0
"""Anybody can name an unknown key, and must not cause a download each time."""


class GoogleIdentity:
    def __init__(self, settings: PubSubSettings) -> None:
        self._settings = settings
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._tried_at = self._downloaded_at = -math.inf
        self._downloading = asyncio.Lock()

    async def verify(self, token: str) -> None:
        try:
            claims = jwt.decode(
                token,
                await self._key(jwt.get_unverified_header(token).get("kid")),
                algorithms=["RS256"],
                audience=self._settings.audience,
                issuer=_ISSUERS,
                leeway=_CLOCK_SKEW,
                options={"require": ["exp"]},
            )
        except (jwt.PyJWTError, UnicodeError) as error:
            raise UnauthenticatedError(f"its OIDC token is not valid: {error}") from error
        # Google signs a token for any audience at the request of any account.
        if claims.get("email") != self._settings.service_account or claims.get("email_verified") is not True:
            raise UnauthenticatedError("its OIDC token is not from pubsub.service_account")

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        if not self._knows(key_id):
            async with self._downloading:
                if time.monotonic() - self._tried_at > _BETWEEN_DOWNLOADS:
                    await self._download()
        if self._knows(key_id):
            return self._keys[key_id]
        if self._downloaded_at < self._tried_at:
            raise TransientError("Google's signing keys are not available")
        raise UnauthenticatedError("its OIDC token is signed with an unknown key")

    def _knows(self, key_id: str | None) -> bool:
        return key_id in self._keys and time.monotonic() - self._downloaded_at < _KEYS_LAST

    async def _download(self) -> None:
        self._tried_at = time.monotonic()
        body = await download(URL(self._settings.keys_url))
        try:
            self._keys = {key.key_id: key for key in jwt.PyJWKSet.from_json((body or b"").decode()).keys}
        except (jwt.PyJWTError, ValueError) as error:
            raise TransientError("pubsub.keys_url holds no signing keys") from error
        self._downloaded_at = time.monotonic()
