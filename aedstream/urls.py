"""Addresses, and how to show them without their secrets."""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

from .errors import AedstreamError


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]*://", text))


def parse_url(url: str, *schemes: str) -> SplitResult:
    """The message of a failure never quotes url, which may hold a password."""
    parts = _split(url)
    if not parts or parts.scheme not in schemes:
        beginnings = " or ".join(f"{scheme}://" for scheme in schemes)
        raise AedstreamError(
            f"a URL is not valid; give {beginnings} and a host, and write "
            "any / ? # or @ in its password as %2F %3F %23 or %40, and any @ after the host as %40"
        )
    return parts


def _split(url: str) -> SplitResult | None:
    """None unless it is certain which part is the host."""
    if not is_url(url) or not url.isprintable():
        return None
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0:
            return None
    except ValueError:
        return None
    # A raw / ? or # in a password ends the login early, and part of it would pass for the host.
    may_have_login = ":" in parts.netloc or "@" in parts.netloc
    if may_have_login and "@" in parts.path + parts.query + parts.fragment:
        return None
    return parts


def redact(parts: SplitResult) -> str:
    """Only the scheme, host and port: any path or query may be a token."""
    host_and_port = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{host_and_port}"


def split_address(address: str) -> tuple[str, int]:
    """HOST:PORT, or a port alone for this machine only."""
    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and len(port) < 6 and int(port) <= 65535):
        raise AedstreamError(f"cannot serve on {address!r}; give HOST:PORT, like 127.0.0.1:8765")
    return host.strip("[]") or "127.0.0.1", int(port)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def names_this_machine(host_header: str) -> bool:
    """A page that has rebound its own name to 127.0.0.1 still sends that name."""
    return is_loopback(re.sub(r":\d+\Z", "", host_header).strip("[]").lower())
