"""The certificate authorities that this process trusts: the system's, and those in `ca_file`."""

import os
import re
import ssl
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import certifi

from freshdex.errors import ConfigError

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]*-----END CERTIFICATE-----")
_VARIABLES = (
    "SSL_CERT_FILE",  # OpenSSL, and so NATS and the model download
    "AWS_CA_BUNDLE",
    "OTEL_EXPORTER_OTLP_CERTIFICATE",
    "REQUESTS_CA_BUNDLE",
)
"""Each replaces a library's authorities, so each gets a file that holds both kinds."""


@dataclass(slots=True)
class _Trust:
    private: Path | None = None
    bundle: Path | None = None
    context: ssl.SSLContext | None = None
    undo: ExitStack = field(default_factory=ExitStack)


_current = _Trust()


def use(ca_file: Path | None) -> None:
    """Call it before any client is made. It replaces an earlier call's file."""
    global _current
    _current.undo.close()
    _current = trust = _Trust()
    if ca_file is None:
        return
    added = _certificates_in(ca_file)
    trust.private = _keep(added, trust.undo)
    usual = system()
    bundles: dict[Path, Path] = {}
    for name in _VARIABLES:
        before = os.environ.get(name)
        known = Path(before) if before and os.path.isfile(before) else usual
        if known not in bundles:
            bundles[known] = _keep(known.read_bytes() + b"\n" + added, trust.undo)
        trust.undo.callback(_set_variable, name, before)
        _set_variable(name, str(bundles[known]))
    trust.bundle = Path(os.environ["SSL_CERT_FILE"])
    trust.context = ssl.create_default_context()


def bundle() -> Path | None:
    """A PEM file with all trusted certificates, or None without `ca_file`."""
    return _current.bundle


def private() -> Path | None:
    """A PEM file with those of `ca_file` alone."""
    return _current.private


def context() -> ssl.SSLContext | None:
    """For a library that made its own when it was imported. None without `ca_file`."""
    return _current.context


def system() -> Path:
    """The file that OpenSSL reads, which is the bundle once there is one."""
    return Path(ssl.get_default_verify_paths().cafile or certifi.where())


def _certificates_in(file: Path) -> bytes:
    """Without whatever else it holds, such as a key."""
    try:
        text = file.read_text("latin-1")
        found = _CERTIFICATE.findall(text)
        if not found or len(found) != text.count("-----BEGIN CERTIFICATE"):
            raise ValueError
        ssl.create_default_context(cadata=(pem := "\n".join(found) + "\n"))
    except (ValueError, TypeError, ssl.SSLError) as error:
        raise ConfigError(f"ca_file: {file} must hold certificates in PEM form, each of them whole") from error
    except OSError as error:
        raise ConfigError(f"ca_file: cannot read {file}: {error.strerror}") from error
    return pem.encode()


def _keep(content: bytes, until: ExitStack) -> Path:
    """In memory where that can be: it needs no writable folder, and outlasts a cleaner of /tmp but not a kill."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("certificates")
        until.callback(os.close, descriptor)
        path = Path("/proc/self").resolve() / "fd" / str(descriptor)  # children inherit the name, not the descriptor
    else:
        path = Path(until.enter_context(tempfile.NamedTemporaryFile(suffix=".pem")).name)  # noqa: SIM115
    path.write_bytes(content)
    return path


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
