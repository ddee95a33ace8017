"""A private certificate authority, a NATS operator, and TLS in front of any plain server."""

import asyncio
import base64
import binascii
import ipaddress
import secrets
import ssl
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import orjson
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from yarl import URL

_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = f"Test authority {secrets.token_hex(4)}"
        signs = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.file = self._write(self._name, self._key, x509.BasicConstraints(ca=True, path_length=0), signs)
        self.server = self.issue("server")

    def issue(self, name):
        """The files of a certificate for 127.0.0.1, and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        key_file = self._folder / f"{name}.key"
        key_file.write_bytes(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        return self._write(name, key, address), key_file

    def _write(self, name, key, *extensions):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (name, self._name))
        now, day = datetime.now(UTC), timedelta(days=1)
        draft = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        (file := self._folder / f"{name}.pem").write_bytes(draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM))
        return file

    @asynccontextmanager
    async def in_front_of(self, url):
        """The same address with https."""
        plain, writers = URL(url), []

        async def pipe(reader, writer):
            with suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)
            writer.close()

        async def relay(reader, writer):
            from_server, to_server = await asyncio.open_connection(plain.host, plain.port)
            writers.append(writer)
            await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer))

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*self.server)
        server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
        try:
            yield str(plain.with_scheme("https").with_port(server.sockets[0].getsockname()[1]))
        finally:
            server.close()
            for writer in writers:
                writer.transport.abort()


class Operator:
    """What `nsc` would make: one account with JetStream."""

    def __init__(self):
        operator, system, self._account = _Nkey(14), _Nkey(0), _Nkey(0)
        unlimited = dict.fromkeys(("subs", "conn", "data", "payload", "imports", "exports"), -1) | {"wildcards": True}
        jetstream = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)
        self.settings = {
            "operator": operator.vouch_for(operator, "operator"),
            "system_account": system.public,
            "resolver": "MEMORY",
            "resolver_preload": {
                system.public: operator.vouch_for(system, "account", limits=unlimited),
                self._account.public: operator.vouch_for(self._account, "account", limits=unlimited | jetstream),
            },
        }

    def write_credentials(self, file, **permissions):
        user = _Nkey(20)
        jwt = self._account.vouch_for(user, "user", subs=-1, data=-1, payload=-1, **permissions)
        parts = (("NATS USER JWT", jwt), ("USER NKEY SEED", user.seed))
        file.write_text("".join(f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n" for name, text in parts))
        return file


class _Nkey:
    def __init__(self, kind):
        self._key = ed25519.Ed25519PrivateKey.generate()
        self.public = _checked(bytes([kind << 3]) + self._key.public_key().public_bytes_raw())
        self.seed = _checked((18 << 11 | kind << 6).to_bytes(2) + self._key.private_bytes_raw())

    def vouch_for(self, subject, kind, **claims):
        header = {"typ": "JWT", "alg": "ed25519-nkey"}
        body = {"iat": int(time.time()), "iss": self.public, "sub": subject.public, "name": kind}
        body["nats"] = claims | {"type": kind, "version": 2}
        signed = ".".join(_base64(orjson.dumps(part)) for part in (header, body))
        return f"{signed}.{_base64(self._key.sign(signed.encode()))}"


def _checked(data):
    return base64.b32encode(data + binascii.crc_hqx(data, 0).to_bytes(2, "little")).decode().rstrip("=")


def _base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
