"""How loud a stretch of a stream was."""

import numpy as np

from ..model.features import FeatureSpec

# As a sound level meter's "fast" setting.
_WINDOW_S = 0.125
# Longer than any onset can precede its start.
_HISTORY_S = 10
_LEAST_POWER = 1e-12


class LevelMeter:
    """Keeps the power of the window that ends at each of the latest frames."""

    def __init__(self, spec: FeatureSpec) -> None:
        self._hop_samples = spec.hop_samples
        self._window_frames = max(1, round(_WINDOW_S * spec.frame_rate_hz))
        self._history_frames = round(_HISTORY_S * spec.frame_rate_hz)
        self.reset()

    def reset(self) -> None:
        self._waiting = np.zeros(0, np.float32)
        self._last_hops = np.zeros(self._window_frames - 1)
        self._power = np.zeros(0)
        self._first_frame = 0
        self._peak_before_history = 0.0

    def push(self, samples: np.ndarray) -> None:
        joined = np.concatenate([self._waiting, samples])
        n_used = joined.size - joined.size % self._hop_samples
        self._waiting = joined[n_used:]
        if not n_used:
            return
        # The variance leaves out any DC offset.
        hop_power = joined[:n_used].reshape(-1, self._hop_samples).var(axis=1)
        hops = np.concatenate([self._last_hops, hop_power])
        self._last_hops = hops[hop_power.size :]
        window = np.full(self._window_frames, 1 / self._window_frames)
        self._power = np.concatenate([self._power, np.convolve(hops, window, "valid")])

    def peak_dbfs(self, onset: int, offset: int) -> float:
        """Of the loudest window that ends between two frames."""
        peak = self._peak(onset, offset)
        return round(float(10 * np.log10(max(peak, _LEAST_POWER))), 1)

    def trim(self, open_onset: int | None) -> None:
        """Drop old frames, but keep the peak of an event that is still open."""
        first_kept = self._first_frame + max(0, self._power.size - self._history_frames)
        peak = 0.0 if open_onset is None else self._peak(open_onset, first_kept)
        self._peak_before_history = peak
        self._power = self._power[first_kept - self._first_frame :]
        self._first_frame = first_kept

    def _peak(self, onset: int, offset: int) -> float:
        earlier = self._peak_before_history if onset < self._first_frame else 0.0
        first = max(0, onset - self._first_frame)
        last = max(0, offset - self._first_frame)
        return float(self._power[first:last].max(initial=earlier))
