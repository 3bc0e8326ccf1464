"""What a notification says, and the sentence that says it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Literal

from ...messages.events import Event
from ...messages.ranks import name_of

Kind = Literal[
    "heard", "still", "cut_short", "over", "audio",
    "lost", "silent", "ended", "back",
    "stopped", "failed", "missed", "test",
]  # fmt: skip
_SENTENCES: dict[Kind, str] = {
    "heard": "{sound} heard by {source} at {time}.",
    "still": "{sound} still heard by {source} at {time}, since {since}.",
    "cut_short": (
        "{sound} heard by {source} at {since} may still be sounding: the audio broke off at {time}."
    ),
    "over": "{sound} no longer heard by {source}, as of {time}.",
    "audio": "{sound} heard by {source} at {time} is attached.",
    "lost": "No audio has come from {source} since {since}.",
    "silent": "Only silence has come from {source} since {since}, so it may be muted.",
    "ended": "The audio from {source} came to an end at {since}.",
    "back": "Audio from {source} is back, as of {time}.",
    "stopped": "aedstream stopped listening to {source} at {time}.",
    "failed": "aedstream stopped with an error at {time}, and is not listening to {source}.",
    "missed": "Notifications from between {since} and {time} could not be delivered.",
    "test": "This is a test from aedstream, sent at {time}.",
}
# Some services cut a long message off, and the time comes last.
_MAX_NAME_CHARS = 80


@dataclass(frozen=True, kw_only=True)
class Notice:
    """time is when it happened, and since is when what it tells of began.

    event is the one whose start it tells of. The notices of one warning share an episode.
    """

    kind: Kind
    time: datetime
    source: str = ""
    label: str | None = None
    since: datetime | None = None
    event: Event | None = None
    episode: int | None = None
    encode_audio: Callable[[], bytes] | None = None

    @property
    def is_urgent(self) -> bool:
        return self.episode is not None and self.kind != "over"

    def sentence(self, zone: tzinfo | None) -> str:
        """since has its date too, if that is another day."""
        time = self.time.astimezone(zone)
        since = (self.since or self.time).astimezone(zone)
        day = "" if since.date() == time.date() else f" on {since.day} {since:%b}"
        return _SENTENCES[self.kind].format(
            sound=_on_one_line(name_of(self.label or "")),
            source=_on_one_line(self.source),
            time=f"{time:%H:%M}",
            since=f"{since:%H:%M}{day}",
        )


def _on_one_line(name: str) -> str:
    plain = "".join(char if char.isprintable() else " " for char in name)
    if len(plain) > _MAX_NAME_CHARS:
        return plain[:_MAX_NAME_CHARS] + "..."
    return plain
