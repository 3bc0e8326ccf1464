"""Opens what the user asked to listen to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..detector.model_file import load_model
from ..sources.base import Source
from ..sources.devices import find_device
from ..sources.files import read_blocks
from ..sources.microphone import Microphone
from ..sources.playback import Playback
from ..stream import Detector, Run


def open_inputs(
    devices: Sequence[str], files: Sequence[str], model: Path | None = None, **settings: Any
) -> list[tuple[Source, Detector]]:
    """Pair each source with a detector, under its own name. With none, use the default device."""
    loaded, run = load_model(model), Run()
    rate_hz = loaded.features.sample_rate_hz
    found = [find_device(name) for name in devices] if devices or files else [find_device(None)]
    sources: list[Source] = [Microphone(device, loaded.step_samples / rate_hz) for device in found]
    sources += [
        Playback(file, read_blocks(file, rate_hz), rate_hz, loaded.step_samples) for file in files
    ]
    inputs: dict[str, tuple[Source, Detector]] = {}
    for source in sources:
        name, copy = source.name, 1
        while name in inputs:
            copy += 1
            name = f"{source.name} #{copy}"
        inputs[name] = source, Detector(loaded, source=name, run=run, **settings)
    return list(inputs.values())
