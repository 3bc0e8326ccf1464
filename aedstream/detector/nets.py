"""The nets stage: frames to one row a step, of a context window and then each net's outputs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..backends import NetBackend, NetExecutor
from ..kernels.numba_net import NumbaNet
from ..model.frontend import FrontendSpec
from .stage import Stage


class _ContextWindow:
    """The latest frames, side by side. The first frame stands in for those before it."""

    def __init__(self, n_frames: int, step_frames: int) -> None:
        self._n_frames = n_frames
        self._step_frames = step_frames
        self._history: np.ndarray | None = None

    def push(self, frames: np.ndarray) -> np.ndarray:
        n_streams, n_new = frames.shape[:2]
        frames = frames.reshape(n_streams, n_new, -1)
        if self._history is None:
            self._history = np.repeat(frames[:, :1], self._n_frames - 1, axis=1)
        joined = np.concatenate([self._history, frames], axis=1)
        self._history = joined[:, n_new:].copy()
        # (stream, last frame, frame in the window, value)
        windows = sliding_window_view(joined, self._n_frames, axis=1).swapaxes(2, 3)
        at_step_ends = windows[:, self._step_frames - 1 :: self._step_frames]
        return np.array(at_step_ends, order="C").reshape(n_streams, at_step_ends.shape[1], -1)

    def reset(self) -> None:
        self._history = None


class Nets(Stage):
    """Gives (n_streams, n_steps, n_columns). backend replaces the numba executor."""

    reads = "features"

    def __init__(
        self, spec: FrontendSpec, n_streams: int = 1, backend: NetBackend | None = None
    ) -> None:
        self.executors: list[NetExecutor] = []
        if spec.context_frames:
            self.executors.append(_ContextWindow(spec.context_frames, spec.step_frames))
        n_bands = spec.features.frame_shape[0]
        for net in spec.nets:
            self.executors.append(backend(net) if backend else NumbaNet(net, n_bands, n_streams))

    def push(self, frames: np.ndarray) -> np.ndarray:
        parts = [executor.push(frames) for executor in self.executors]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def reset(self) -> None:
        for executor in self.executors:
            executor.reset()
