"""Reads the corpus's clips, plays them in rooms, and writes audio in any format."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import av
import numpy as np
from scipy import signal

from aedstream.sources.files import read_audio
from aedstream.sources.synthesis import RATE_HZ, coloured_noise
from train.corpus import Clip


def read_labelled(clips: Iterable[Clip], *labels: str) -> list[np.ndarray]:
    """The samples of each clip that has one of these labels."""
    return [read_audio(clip.path, RATE_HZ) for clip in clips if clip.label in labels]


def in_a_room(
    rng: np.random.Generator, wave: np.ndarray, rooms: Sequence[np.ndarray]
) -> np.ndarray:
    """Through one of the rooms, with a second either side. Its peak is 46 dB over the noise."""
    room = rooms[int(rng.integers(len(rooms)))]
    wave = signal.oaconvolve(np.pad(wave, RATE_HZ), room)
    noise = 0.001 * coloured_noise(rng, wave.size, 1)
    return 0.2 * wave / np.abs(wave).max() + noise


def encode(
    path: Path, blocks: Iterable[np.ndarray], codec: str, rate_hz: int, layout: str = "mono"
) -> Path:
    """Write blocks at RATE_HZ, shaped (n_samples,) or (n_samples, 2), in another format."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate_hz, layout=layout)
        assert isinstance(stream, av.AudioStream)
        n_samples = 0
        for block in blocks:
            block_layout = "mono" if block.ndim == 1 else "stereo"
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", block_layout)
            frame.sample_rate = RATE_HZ
            frame.pts = n_samples
            n_samples += len(block)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
