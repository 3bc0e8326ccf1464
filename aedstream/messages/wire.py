"""The wire format: a topic, and a JSON object."""

import json
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from .events import Event, OpenEvent, Status

VERSION = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5556"
Message = Event | Status
_OMITTED_IF_NONE = ("reason", "position", "level_dbfs", "level_db_spl", "store", "replay", "shed")
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def make_topic(kind: str, name: str) -> str:
    """Escapes name, so that it is one level of the topic whatever it holds."""
    escaped = name.replace("%", "%25").replace("/", "%2F")
    return f"{kind}/{escaped}/"


def topic_of(message: Message) -> str:
    if isinstance(message, Event):
        return make_topic("event", message.label)
    return make_topic("status", message.source)


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_plain(message: Message) -> dict[str, Any]:
    body = {"v": VERSION, **vars(message)}
    if message.time:
        body["time"] = format_time(message.time)
    if isinstance(message, Status):
        body["open"] = [vars(event) for event in message.open]
    for key in _OMITTED_IF_NONE:
        if key in body and body[key] is None:
            del body[key]
    return body


def encode(message: Message) -> str:
    return _ENCODER.encode(as_plain(message))


def from_plain(kind: type[Message], body: Any) -> Message:
    """Ignores keys that a later release may add. Raises ValueError for any other message."""
    try:
        if body["v"] != VERSION:
            raise ValueError(f"its format is {body['v']!r}, and this release reads {VERSION}")
        values = {field.name: body[field.name] for field in fields(kind) if field.name in body}
        if body["time"]:
            values["time"] = datetime.fromisoformat(body["time"])
        if kind is Status:
            values["open"] = tuple(
                OpenEvent(item["id"], item["label"], item["onset"]) for item in body["open"]
            )
        return kind(**values)
    except (KeyError, TypeError) as error:
        raise ValueError(f"it is not an aedstream message ({error})") from None


def decode(topic: bytes, payload: bytes | str) -> Message:
    kind = Event if topic.startswith(b"event/") else Status
    return from_plain(kind, json.loads(payload))
