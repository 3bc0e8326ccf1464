import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

import click

from ..errors import AedstreamError
from ..redaction import has_scheme
from ..safe_files import replacing
from . import options

if TYPE_CHECKING:
    import numpy as np

    from ..sources.base import Audio, Source

log = logging.getLogger(__name__)
_PATIENCE_S = 15
# The key that started a take is heard too.
_SETTLE_S = 0.4
_FAINT_DB = 12


@click.command("record")
@click.argument("label")
@click.option("-o", "--output", type=options.FOLDER, default="sounds")
@click.option("--device", metavar="INDEX|NAME", help="A microphone.  [default: the system's]")
@click.option("--input", "url", metavar="URL", help="An RTSP or HTTP stream instead.")
@click.option(
    "--count", "n_takes", type=click.IntRange(0, 1000), default=5, help="Examples to take."
)
@click.option("--seconds", type=options.Finite(0.5, 600), default=6.0, help="The length of each.")
@click.option(
    "--background",
    "background_s",
    type=options.Finite(0, 3600),
    help="Seconds of the room without it.  [default: 30, unless the folder has some]",
)
@click.option("--rate", "rate_hz", type=click.IntRange(8000, 384_000), default=48000)
def command(
    label: str,
    output: Path,
    device: str | None,
    url: str | None,
    n_takes: int,
    seconds: float,
    background_s: float | None,
    rate_hz: int,
) -> None:
    """Record examples of LABEL, and the room's background, for `aedstream train`."""
    from ..daemon.config import load_config
    from ..daemon.inputs import open_source
    from ..labels.dataset import BACKGROUND, folder_for
    from ..sources.microphone import Microphone

    if device and url:
        raise click.UsageError("give --device or --input, not both.")
    if has_scheme(label):
        raise click.UsageError("LABEL is a URL; name the sound, and give the URL as --input.")
    config = load_config(None, {"sources": [{"device": device, "input": url, "wait": False}]})
    folder = folder_for(output, label)
    room = output / BACKGROUND
    if folder == room:
        n_takes = 0
        background_s = background_s or 30
    elif background_s is None:
        background_s = 0 if any(room.glob("*.wav")) else 30
    source = open_source(config.sources[0], rate_hz, rate_hz // 25)
    try:
        if isinstance(source, Microphone):
            source.open()
        recorder = _Recorder(source)
        for number in range(1, n_takes + 1):
            hint = "" if number == 1 else " Vary the distance or the way."
            prompt = f"Example {number} of {n_takes}: make the sound within {seconds:g} s.{hint}"
            samples, rate_hz = recorder.take(prompt, seconds)
            while (problem := _problem(samples, rate_hz)) and sys.stdin.isatty():
                if not click.confirm(f"{problem} Record it again?", default=True, err=True):
                    break
                samples, rate_hz = recorder.take(prompt, seconds)
            _save(folder, samples, rate_hz, problem)
        if background_s:
            prompt = f"Background: {background_s:g} s of the room as usual, without the sound."
            _save(room, *recorder.take(prompt, background_s), "")
    finally:
        source.stop()
    log.info("next: aedstream train %s -o my.aed", output)


class _Recorder:
    """Audio flows all the time, so that none is stale, and is kept only during a take."""

    def __init__(self, source: "Source") -> None:
        self._source, self._taking = source, not sys.stdin.isatty()
        self._blocks: SimpleQueue[Audio | AedstreamError] = SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        try:
            for audio in self._source.blocks():
                if self._taking:
                    self._blocks.put(audio)
            raise AedstreamError(f"{self._source.name} ended; the finished takes are saved")
        except AedstreamError as error:
            self._blocks.put(error)

    def _next(self) -> "Audio":
        with suppress(Empty):
            if isinstance(block := self._blocks.get(timeout=_PATIENCE_S), AedstreamError):
                raise block
            return block
        raise AedstreamError(f"no audio comes from {self._source.name}; check the connection")

    def _heard(self, seconds: float) -> Iterator["Audio"]:
        while seconds > 1e-6:
            audio = self._next()
            seconds -= len(audio.samples) / audio.sample_rate_hz
            yield audio

    def take(self, prompt: str, seconds: float) -> "tuple[np.ndarray, int]":
        import numpy as np
        from tqdm import tqdm

        from ..sinks.terminal import meter
        from ..sources.channels import Downmixer

        click.echo(prompt, err=True)
        if asking := sys.stdin.isatty():
            click.prompt(
                "Press Enter to start", "", show_default=False, prompt_suffix=" ", err=True
            )
            self._taking = True
            list(self._heard(_SETTLE_S))
        mixer, parts = Downmixer(), []
        with tqdm(
            total=seconds, bar_format="recording {bar:20} {desc}", disable=None, leave=False
        ) as bar:
            for audio in self._heard(seconds):
                parts.append(mixer.push(audio.samples))
                bar.desc = meter("", 10 * np.log10(parts[-1].var() + 1e-12))
                bar.update(min(seconds - bar.n, len(audio.samples) / audio.sample_rate_hz))
        self._taking = not asking
        return np.concatenate(parts), audio.sample_rate_hz


def _problem(samples: "np.ndarray", rate_hz: int) -> str:
    import numpy as np

    from ..labels.energy import hop_power

    level_db = 10 * np.log10(hop_power(samples, rate_hz // 50) + 1e-14)
    if level_db.max() < -90:
        return "The input was silent; it may be muted."
    if (np.abs(samples) > 0.999).mean() > 0.002:
        return "It was too loud, and clipped."
    if level_db.max() - np.percentile(level_db, 10) < _FAINT_DB:
        return "Nothing stood out, which is right only for a sound that never stops."
    return ""


def _save(folder: Path, samples: "np.ndarray", rate_hz: int, problem: str) -> None:
    from ..sources.files import write_clip

    names = (folder / f"{number:03}.wav" for number in count(1))
    path = next(name for name in names if not os.path.lexists(name))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            write_clip(partial, samples, rate_hz)
    except OSError as error:
        raise AedstreamError(f"{path}: {error.strerror}; choose another --output") from None
    log.info("saved %s. %s", path, problem)
