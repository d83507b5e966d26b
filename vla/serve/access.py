"""Who may talk to whom: anything beyond this machine needs a key."""

import errno
import ipaddress
import os
import socket

from vla_safety.errors import InputError

KEY_VARIABLE = "VLA_API_KEY"  # not a flag, which other users could read in the process list


def read_key(variable: str) -> str:
    """The key in an environment variable; empty if there is none."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} must be printable ASCII; choose another key")
    return key


def key_for(host: str) -> str | None:
    """The `Authorization` header for serving on `host` or connecting to it, if there is a key."""
    key = read_key(KEY_VARIABLE)
    if not key and not is_loopback(host):
        raise InputError(
            f"{host} is not a loopback address, so it needs a key; set {KEY_VARIABLE} at both ends"
        )
    return f"Api-Key {key}" if key else None


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        fix = "change --port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "change --host"
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}; {fix}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
