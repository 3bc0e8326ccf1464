"""Audio for benchmarks: writing it, and running a detector over it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import av
import numpy as np

from aedstream import Detector
from aedstream.detector.model import Model
from aedstream.labels.spans import Span, spans_of

RATE_HZ = 16000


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
            frame.sample_rate, frame.pts = RATE_HZ, n_samples
            n_samples += block.size
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def hear(model: Model, samples: np.ndarray, **settings: Any) -> list[Span]:
    detector = Detector(model, **settings)
    return spans_of(detector.push(samples) + detector.flush())
