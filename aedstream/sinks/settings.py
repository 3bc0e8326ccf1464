"""How each output is configured."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from ..settings_file import Settings

# The most events that a rule may wait for.
MAX_COUNT = 1000
# These go on for minutes while people talk, and a clip keeps the speech during its event.
_TALKED_OVER = ("music", "running_water")
Seconds = Annotated[float, Meta(ge=0, le=86_400)]


class Curve(Settings, frozen=True, kw_only=True):
    """clients lists the files of the public keys that may subscribe."""

    key: Path
    clients: Annotated[tuple[Path, ...], Meta(min_length=1)]


class Rule(Settings, frozen=True, kw_only=True):
    """None takes the value under "*", or else the default."""

    hold_s: Seconds | None = None
    cooldown_s: Seconds | None = None
    count: Annotated[int, Meta(ge=1, le=MAX_COUNT)] | None = None
    within_s: Seconds | None = None


class Mqtt(Settings, frozen=True, kw_only=True):
    url: str
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    node: Annotated[str, Meta(max_length=200)] = ""
    discovery_prefix: Annotated[str, Meta(pattern=r"\A[\w/-]{1,200}\Z")] = "homeassistant"


class Webhook(Settings, frozen=True, kw_only=True):
    """Without a number of retries, a delivery is tried for ten minutes."""

    url: str
    labels: tuple[str, ...] | None = None
    headers: dict[
        Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]+\Z")],
        Annotated[str, Meta(pattern=r"\A[ -~]*\Z")],
    ] = {}  # noqa: RUF012 (msgspec copies it)
    retries: Annotated[int, Meta(ge=0, le=10)] | None = None


def is_speech(label: str) -> bool:
    return label.casefold() == "speech"


class Storage(Settings, frozen=True, kw_only=True):
    """clips is true for all but the private labels, or a list in which "*" means the same.

    Speech is private, and so are the sounds that people talk over.
    """

    path: Path
    clips: bool | tuple[str, ...] = True
    lead_in_s: Annotated[float, Meta(ge=0, le=10)] = 2
    max_clip_s: Annotated[float, Meta(ge=1, le=600)] = 60
    max_mb: Annotated[float, Meta(ge=1, le=1e9)] = 1000
    max_days: Annotated[float, Meta(gt=0, le=1e6)] = 30
    replay: str | None = None

    def keeps_clip(self, label: str) -> bool:
        is_private = is_speech(label) or label in _TALKED_OVER
        if isinstance(self.clips, bool):
            return self.clips and not is_private
        return label in self.clips or ("*" in self.clips and not is_private)
