"""Publishing and subscribing over ZeroMQ."""

import logging
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import zmq

from ..errors import AedstreamError
from ..events import Status
from . import wire

log = logging.getLogger(__name__)
_LINGER_MS = 1000
_QUEUE_MESSAGES = 10_000
_MAX_SUBSCRIPTION_BYTES = 4096


def _topic_bytes(topic: str) -> bytes:
    return topic.encode(errors="backslashreplace")


def _bad_endpoint(endpoint: str, cause: str) -> AedstreamError:
    return AedstreamError(
        f"cannot use {endpoint!r} ({cause}); give an endpoint like {wire.DEFAULT_ENDPOINT}"
    )


def _new_socket(
    context: zmq.Context[zmq.Socket[bytes]], kind: int, endpoint: str
) -> zmq.Socket[bytes]:
    # ZeroMQ would wrap a port that is too large round to another one.
    if (port := re.fullmatch(r"tcp://.*:(\d+)", endpoint)) and int(port[1]) > 65535:
        raise _bad_endpoint(endpoint, "ports end at 65535")
    made = context.socket(kind)
    made.ipv6 = "[" in endpoint
    made.hwm, made.linger = _QUEUE_MESSAGES, 0
    return made


def _ipc_in_use(endpoint: str) -> bool:
    """ZeroMQ would silently take the path from whoever has it."""
    if not endpoint.startswith("ipc://"):
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.connect(endpoint.removeprefix("ipc://"))
        except OSError:
            return False
    return True


class Publisher:
    """Numbers each topic's messages and sends them, from any thread, without ever waiting."""

    def __init__(self, endpoint: str) -> None:
        in_use = AedstreamError(
            f"{endpoint} is in use; stop the other daemon or pass another --publish"
        )
        if _ipc_in_use(endpoint):
            raise in_use
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = _new_socket(self._context, zmq.PUB, endpoint)
        self._socket.maxmsgsize = _MAX_SUBSCRIPTION_BYTES
        try:
            self._socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
        except zmq.ZMQError as error:
            self._context.destroy()
            raise (
                in_use
                if error.errno == zmq.EADDRINUSE
                else _bad_endpoint(endpoint, zmq.strerror(error.errno or 0))
            ) from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._latest: Counter[str] = Counter()
        self._lock = threading.Lock()

    def send(self, message: wire.Message) -> wire.Message:
        """Return the message as it was sent."""
        topic = wire.topic_of(message)
        with self._lock:
            self._latest[topic] += 1
            message = replace(message, seq=self._latest[topic])
            if isinstance(message, Status):
                message = replace(message, latest=dict(self._latest))
            self._socket.send_multipart([_topic_bytes(topic), wire.encode(message).encode()])
        return message

    def close(self) -> None:
        """Give subscribers a moment to take the last messages."""
        self._context.destroy(linger=_LINGER_MS)


class Subscription:
    """An iterator over a daemon's messages. lost counts the events that it has missed."""

    def __init__(
        self, endpoint: str, labels: Sequence[str] | None, status: bool, timeout_s: float | None
    ) -> None:
        self._socket = _new_socket(zmq.Context.instance(), zmq.SUB, endpoint)
        self._prefixes = (
            tuple(wire.make_topic("event", label) for label in labels) if labels else ("event/",)
        )
        for prefix in (*self._prefixes, "status/"):
            self._socket.subscribe(_topic_bytes(prefix))
        try:
            self._socket.connect(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise _bad_endpoint(endpoint, zmq.strerror(error.errno or 0)) from None
        self._status, self._timeout_s = status, timeout_s
        self._run, self._seen_status = "", False
        self._latest: dict[str, int] = {}
        self.lost = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> wire.Message:
        began = time.monotonic()
        while True:
            if self._timeout_s is not None:
                left_s = began + self._timeout_s - time.monotonic()
                if not self._socket.poll(max(0, round(1000 * left_s))):
                    raise StopIteration
            frames = self._socket.recv_multipart()
            try:
                message = wire.decode(frames[0], frames[-1])
            except ValueError as error:
                log.warning("skipped a message: %s", error)
                continue
            self._count_losses(message)
            if self._status or not isinstance(message, Status):
                return message

    def _count_losses(self, message: wire.Message) -> None:
        if message.run != self._run:
            self._run, self._seen_status, self._latest = message.run, False, {}
        is_status = isinstance(message, Status)
        news = (
            message.latest if isinstance(message, Status) else {wire.topic_of(message): message.seq}
        )
        for topic, seq in news.items():
            # What was sent before this subscriber joined is not a loss.
            if topic.startswith(self._prefixes) and (self._seen_status or topic in self._latest):
                missed = seq - self._latest.get(topic, 0) - (not is_status)
                if missed > 0:
                    self.lost += missed
                    log.warning("missed %d messages on %s", missed, topic)
            self._latest[topic] = seq
        self._seen_status |= is_status

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def subscribe(
    endpoint: str = wire.DEFAULT_ENDPOINT,
    *,
    labels: Sequence[str] | None = None,
    status: bool = False,
    timeout_s: float | None = None,
) -> Subscription:
    """Iterate over a daemon's events, and with status its Status messages too.

    It waits for a daemon that is not up, and follows it through restarts. With timeout_s, the
    iteration ends once it has had nothing to yield for that long.
    """
    return Subscription(
        endpoint, [labels] if isinstance(labels, str) else labels, status, timeout_s
    )
