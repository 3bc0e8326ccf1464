"""The ZeroMQ sockets and CURVE keys that publishers and subscribers share."""

import re
from os import PathLike

import zmq

from ..errors import AedstreamError
from . import wire

Socket = zmq.Socket[bytes]
_QUEUE_MESSAGES = 10_000


def topic_bytes(topic: str) -> bytes:
    return topic.encode(errors="backslashreplace")


def bad_endpoint(endpoint: str, cause: str) -> AedstreamError:
    return AedstreamError(
        f"cannot use {endpoint!r} ({cause}); give an endpoint like {wire.DEFAULT_ENDPOINT}"
    )


def new_socket(context: zmq.Context[Socket], kind: int, endpoint: str) -> Socket:
    # ZeroMQ would wrap a port that is too large round to another one.
    if (port := re.fullmatch(r"tcp://.*:(\d{1,99})", endpoint)) and int(port[1]) > 65535:
        raise bad_endpoint(endpoint, "ports end at 65535")
    made = context.socket(kind)
    made.ipv6 = "[" in endpoint
    made.hwm, made.linger = _QUEUE_MESSAGES, 0
    # Otherwise a peer whose power was cut would look connected for ever.
    made.tcp_keepalive, made.tcp_keepalive_idle, made.tcp_keepalive_intvl = 1, 10, 3
    return made


def read_key(path: str | PathLike[str], *, secret: bool = False) -> tuple[bytes, bytes]:
    """Return the public key in a file from `aedstream keys`, and the secret one if asked."""
    from zmq.auth import load_certificate

    try:
        public, private = load_certificate(path)
        if len(public) == 40 and (not secret or len(private or b"") == 40):
            return public, private or b""
    except (OSError, ValueError, IndexError):
        pass
    suffix = ".key_secret" if secret else ".key"
    raise AedstreamError(f"{path}: cannot read a key; give a {suffix} file from `aedstream keys`")
