"""Any rate to the model's rate."""

import av
import numpy as np

from ..errors import AedstreamError

# Rates beyond these come from a damaged header, and would take much memory to resample.
MIN_RATE_HZ = 1_000
MAX_RATE_HZ = 768_000


class Resampler:
    """Holds back about 1 ms, and shifts no sample in time."""

    def __init__(self, from_hz: int, to_hz: int) -> None:
        if not MIN_RATE_HZ <= from_hz <= MAX_RATE_HZ:
            raise AedstreamError(
                f"the sample rate is {from_hz} Hz; use {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz"
            )
        self._from_hz = from_hz
        self._to_hz = to_hz
        self.reset()

    def reset(self) -> None:
        self._resampler = av.AudioResampler("flt", "mono", self._to_hz)

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Resample mono float32."""
        if self._from_hz == self._to_hz or not samples.size:
            return samples
        one_channel = np.ascontiguousarray(samples).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(one_channel, "flt", "mono")
        frame.sample_rate = self._from_hz
        return self._convert(frame)

    def flush(self) -> np.ndarray:
        """Return what was held back, and start a new stream."""
        tail = self._convert(None)
        self.reset()
        return tail

    def _convert(self, frame: av.AudioFrame | None) -> np.ndarray:
        pieces = [out.to_ndarray()[0] for out in self._resampler.resample(frame)]
        return np.concatenate(pieces) if pieces else np.empty(0, np.float32)
