"""Reads the corpus's clips, and writes audio in any format."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from aedstream.sources.files import read_audio
from train.corpus import Clip
from train.peer import RATE_HZ


def read_labelled(clips: Iterable[Clip], *labels: str) -> list[np.ndarray]:
    """The samples of each clip that has one of these labels."""
    return [read_audio(clip.path, RATE_HZ) for clip in clips if clip.label in labels]


def encode(
    path: Path, blocks: Iterable[np.ndarray], codec: str, rate_hz: int, layout: str = "mono"
) -> Path:
    """Write mono blocks at RATE_HZ in another format."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate_hz, layout=layout)
        assert isinstance(stream, av.AudioStream)
        n_samples = 0
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(block[None], "flt", "mono")
            frame.sample_rate = RATE_HZ
            frame.pts = n_samples
            n_samples += block.size
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
