"""Who may talk to whom: anything beyond this machine needs a key."""

import ipaddress
import os

from vla_safety.errors import InputError

KEY_VARIABLE = "VLA_API_KEY"  # not a flag, which other users could read in the process list


def key_for(host: str) -> str | None:
    """The `Authorization` header for serving on `host` or connecting to it, if there is a key."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} must be printable ASCII; choose another key")
    if not key and not _is_loopback(host):
        raise InputError(
            f"{host} is not a loopback address, so it needs a key; set {KEY_VARIABLE} at both ends"
        )
    return f"Api-Key {key}" if key else None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
