"""A network namespace with nothing but loopback, for a server that listens on every interface."""

import fcntl
import os
import socket
import struct
import subprocess
import sys

import pytest

_ENTERED = "MILVUS_TESTS_IN_NAMESPACE"
_SET_FLAGS, _UP = 0x8914, 1
_KERNEL_TUNNELS = {"tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip6tnl0", "ip6gre0", "ip_vti0", "ip6_vti0"}
"""Where their modules are loaded, every new namespace has these, down and with no address."""


def is_inside():
    return _ENTERED in os.environ and {name for _, name in socket.if_nameindex()} - _KERNEL_TUNNELS == {"lo"}


def enter():
    """Replaces this process with the same command in a new namespace."""
    # A user keeps their own id, since Postgres refuses to run as root.
    unshare = ["unshare", "--net", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    tried = subprocess.run([*unshare, "true"], capture_output=True, text=True, check=False)
    if tried.returncode or _ENTERED in os.environ:
        reason = tried.stderr.strip() or "it has other interfaces than loopback"
        raise pytest.UsageError(f"these tests need a network namespace, and root or user namespaces for it: {reason}")
    sys.stdout.flush()
    os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], os.environ | {_ENTERED: "1"})


def raise_loopback():
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
