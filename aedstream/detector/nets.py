"""Samples to the rows that forests read: a window of frames, then each net's outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..kernels.convolution import NetExecutor, NumbaNet
from ..kernels.layers import Net, frames_per_step
from .features import Extractor, FeatureExtractor, FeatureSpec
from .papers.features import XiaFeatures, YuFeatures

Backend = Callable[[Net], NetExecutor]


@dataclass(frozen=True)
class Front:
    """A row holds the latest context_frames frames, oldest first, and then the nets' outputs."""

    features: FeatureSpec
    nets: Sequence[Net] = ()
    context_frames: int = 0

    @property
    def step_frames(self) -> int:
        return frames_per_step(self.nets[0].layers) if self.nets else 1

    @property
    def n_columns(self) -> int:
        n_context = self.context_frames * prod(self.features.frame_shape)
        return n_context + sum(net.n_outputs for net in self.nets)


def make_extractor(spec: FeatureSpec, n_streams: int = 1) -> Extractor:
    if spec.kind == "relative":
        return FeatureExtractor(spec, n_streams)
    return XiaFeatures(spec) if spec.kind == "xia" else YuFeatures(spec, n_streams)


class _Context:
    """The first frame stands in for those before it."""

    _history: np.ndarray | None

    def __init__(self, n_frames: int, step_frames: int) -> None:
        self._n_frames, self._step_frames = n_frames, step_frames
        self.reset()

    def push(self, frames: np.ndarray) -> np.ndarray:
        frames = frames.reshape(*frames.shape[:2], -1)
        if self._history is None:
            self._history = np.repeat(frames[:, :1], self._n_frames - 1, axis=1)
        joined = np.concatenate([self._history, frames], axis=1)
        self._history = joined[:, frames.shape[1] :].copy()
        windows = sliding_window_view(joined, self._n_frames, axis=1).swapaxes(2, 3)
        windows = windows[:, self._step_frames - 1 :: self._step_frames]
        return np.array(windows, order="C").reshape(*windows.shape[:2], -1)

    def reset(self) -> None:
        self._history = None


class RowMaker:
    """Takes one or more whole steps. backend replaces the numba executor."""

    def __init__(self, front: Front, n_streams: int = 1, backend: Backend | None = None) -> None:
        self.features = make_extractor(front.features, n_streams)
        n_bands = front.features.frame_shape[0]
        self.parts: list[NetExecutor] = [
            backend(net) if backend else NumbaNet(net, n_bands, n_streams) for net in front.nets
        ]
        if front.context_frames:
            self.parts.insert(0, _Context(front.context_frames, front.step_frames))

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Turn (n_streams, n_samples) into (n_streams, n_steps, n_columns)."""
        return self.push_frames(self.features.push(samples))

    def push_frames(self, frames: np.ndarray) -> np.ndarray:
        if len(self.parts) == 1:
            return self.parts[0].push(frames)
        return np.concatenate([part.push(frames) for part in self.parts], axis=2)

    def reset(self) -> None:
        self.features.reset()
        for part in self.parts:
            part.reset()
