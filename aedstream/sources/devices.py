"""Finding PortAudio's input devices."""

from dataclasses import dataclass
from typing import Any

from ..errors import AedstreamError


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    host: str
    n_channels: int
    sample_rate_hz: int
    is_default: bool


def portaudio() -> Any:
    """The sounddevice module, which cannot be imported without the PortAudio library."""
    try:
        import sounddevice
    except OSError:
        raise AedstreamError(
            "the PortAudio library is missing; install it (Debian: apt install libportaudio2)"
        ) from None
    return sounddevice


def list_devices() -> list[Device]:
    """The devices that can record; there is at least one."""
    audio = portaudio()
    devices = [
        Device(
            index=found["index"],
            name=found["name"],
            host=audio.query_hostapis(found["hostapi"])["name"],
            n_channels=found["max_input_channels"],
            sample_rate_hz=round(found["default_samplerate"]),
            is_default=found["index"] == audio.default.device[0],
        )
        for found in audio.query_devices()
        if found["max_input_channels"]
    ]
    if not devices:
        raise AedstreamError(
            "no input device was found; plug a microphone in, or try `aedstream demo`"
        )
    return devices


def find_device(wanted: str | None) -> Device:
    """wanted is an index, a name or an unambiguous part of one; None is the system's default."""
    devices = list_devices()
    if wanted is None:
        matches = [device for device in devices if device.is_default]
    elif wanted.isdecimal():
        matches = [device for device in devices if device.index == int(wanted)]
    else:
        matches = [device for device in devices if wanted.casefold() in device.name.casefold()]
        matches = [device for device in matches if len(device.name) == len(wanted)] or matches
    if len(matches) == 1:
        return matches[0]
    choices = ", ".join(f"{device.index} ({device.name})" for device in matches or devices)
    problem = "several input devices match" if matches else "no input device matches"
    raise AedstreamError(
        f"{problem} {wanted or 'the default'!r}; pass --device with one of {choices}"
    )
