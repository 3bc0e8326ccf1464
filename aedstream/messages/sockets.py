"""The ZeroMQ sockets and CURVE keys that publishers and subscribers share."""

import re
from os import PathLike

import zmq

from ..errors import AedstreamError
from . import wire

Socket = zmq.Socket[bytes]
_QUEUE_MESSAGES = 10_000
# A connection that has been quiet for the first time is probed at intervals of the second.
_KEEPALIVE_IDLE_S = 10
_KEEPALIVE_INTERVAL_S = 3
# A CURVE key's 32 bytes, in Z85.
_KEY_CHARS = 40


def topic_bytes(topic: str) -> bytes:
    return topic.encode(errors="backslashreplace")


def bad_endpoint(endpoint: str, cause: str) -> AedstreamError:
    return AedstreamError(
        f"cannot use {endpoint!r} ({cause}); give an endpoint like {wire.DEFAULT_ENDPOINT}"
    )


def new_socket(context: zmq.Context[Socket], kind: int, endpoint: str) -> Socket:
    # ZeroMQ would wrap a port that is too large round to another one.
    tcp = re.fullmatch(r"tcp://.*:(?P<port>\d{1,99})", endpoint)
    if tcp and int(tcp["port"]) > 65535:
        raise bad_endpoint(endpoint, "ports end at 65535")
    made = context.socket(kind)
    made.ipv6 = "[" in endpoint
    made.hwm = _QUEUE_MESSAGES
    made.linger = 0
    # Otherwise a peer whose power was cut would look connected for ever.
    made.tcp_keepalive = 1
    made.tcp_keepalive_idle = _KEEPALIVE_IDLE_S
    made.tcp_keepalive_intvl = _KEEPALIVE_INTERVAL_S
    return made


def read_key(path: str | PathLike[str], *, secret: bool = False) -> tuple[bytes, bytes]:
    """Return the public key in a file from `aedstream keys`, and the secret one if asked."""
    from zmq.auth import load_certificate

    try:
        public, private = load_certificate(path)
        private = private or b""
        if len(public) == _KEY_CHARS and (not secret or len(private) == _KEY_CHARS):
            return public, private
    except (OSError, ValueError, IndexError):
        pass
    suffix = ".key_secret" if secret else ".key"
    raise AedstreamError(f"{path}: cannot read a key; give a {suffix} file from `aedstream keys`")
