"""A connection to NATS that proves who it is, and comes back whatever ended it."""

import asyncio
import base64
import re
import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import nats.errors
import nkeys
import structlog
from nats.aio.client import Client

from freshdex.errors import ConfigError, FreshdexError, TransientError, describe

log = structlog.get_logger()

_PING_SECONDS = 5
"""A server that vanished is given up after three, where the client by itself takes six minutes."""
_JWT = re.compile(rb"BEGIN NATS USER JWT-+\s+([\w.=-]+)")
_SEED = re.compile(rb"BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\s")


class Access(NamedTuple):
    url: str
    credentials: Path | None = None
    certificate: Path | None = None
    key: Path | None = None


class Link:
    """Its files are read again for each connection, so they may be renewed in place."""

    def __init__(self, access: Access) -> None:
        self.client = Client()
        """Replaced when a server closes it for good, which ends its subscriptions."""
        self._access = access
        self._tls: ssl.SSLContext | None = None
        self._problems: dict[str, None] = {}
        self._is_open = False
        self._reopening: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """A refusal is transient too: a server cannot tell a wrong user from one that it will soon know."""
        access, client = self._access, Client()
        if access.credentials:
            _read_credentials(access.credentials)
        if access.certificate:
            self._tls = ssl.create_default_context()
            self._load_certificate()
        self._problems.clear()
        try:
            await client.connect(
                [url.strip() for url in access.url.split(",")],
                name="freshdex",
                tls=self._tls,
                user_jwt_cb=(lambda: self._credentials()[0]) if access.credentials else None,
                signature_cb=self._sign if access.credentials else None,
                max_reconnect_attempts=1,  # without a limit it would retry the first connection without a word
                reconnect_time_wait=0.25,  # type: ignore[arg-type]
                ping_interval=_PING_SECONDS,
                error_cb=self._on_error,
                closed_cb=self._on_closed,
            )
        except (nats.errors.NoServersError, OSError) as error:
            raise TransientError(f"NATS is not available: {'; '.join(self._problems) or describe(error)}") from error
        except nats.errors.Error as error:
            raise ConfigError(f"cannot use servers.nats: {describe(error)}") from error
        client.options["max_reconnect_attempts"] = -1
        self.client, self._is_open = client, True

    async def close(self) -> None:
        self._is_open = False
        if self._reopening:
            self._reopening.cancel()
        with suppress(nats.errors.Error, OSError, RuntimeError):
            await self.client.close()

    async def _on_error(self, error: Exception) -> None:
        reason = describe(error)
        # Outages are told by whoever they hold up. What a server objects to, nobody else learns.
        is_refusal = type(error) is nats.errors.Error or isinstance(error, ssl.SSLError)
        if is_refusal and self._is_open and reason not in self._problems:
            log.warning("NATS refused", reason=reason)
        if is_refusal or not self._is_open:
            self._problems = dict.fromkeys([*self._problems, reason][-10:])
        with suppress(ConfigError):  # the next failure tries again
            self._load_certificate()

    async def _on_closed(self) -> None:
        """The client takes an error from the server as final, such as that its user was revoked."""
        if self._is_open:
            self._is_open = False
            log.warning("NATS closed the connection", reason=str(self.client.last_error))
            self._reopening = asyncio.create_task(self._reopen())

    async def _reopen(self) -> None:
        told = None
        while not self._is_open:
            await asyncio.sleep(0.5)
            try:
                await self.open()
            except FreshdexError as error:
                if (reason := describe(error)) != told:
                    log.warning("waiting", reason=reason)
                told = reason

    def _load_certificate(self) -> None:
        certificate, key = self._access.certificate, self._access.key
        if not (self._tls and certificate):
            return
        try:
            self._tls.load_cert_chain(certificate, key, password="")  # or OpenSSL would ask the terminal
        except OSError as error:
            reason = "not a matching pair in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
            raise ConfigError(
                f"servers.nats_certificate: cannot use {certificate} with the key in {key or 'it'}: {reason}"
            ) from error

    def _credentials(self) -> tuple[bytes, bytes]:
        assert self._access.credentials
        try:
            return _read_credentials(self._access.credentials)
        except ConfigError as error:
            raise nats.errors.Error(str(error)) from error  # any other kind would end the reconnecting

    def _sign(self, nonce: str) -> bytes:
        return base64.b64encode(nkeys.from_seed(bytearray(self._credentials()[1])).sign(nonce.encode()))


def _read_credentials(file: Path) -> tuple[bytes, bytes]:
    """The JWT and the seed. The client's own reader never returns from a file that lacks the first."""
    try:
        content = file.read_bytes() + b"\n"
    except OSError as error:
        raise ConfigError(f"servers.nats_credentials: cannot read {file}: {error.strerror}") from error
    if (jwt := _JWT.search(content)) and (seed := _SEED.search(content)):
        return jwt[1], seed[1]
    raise ConfigError(f"servers.nats_credentials: {file} is not a creds file, with a user's JWT and seed")
