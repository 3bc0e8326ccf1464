"""What a live source gives the daemon."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

# How long a stream may pause between bursts: 10 s, as the slowest relays do, and half again late.
MAX_BURST_PAUSE_S = 16.0


class Audio(NamedTuple):
    """Samples, the time.monotonic() of the first, how much audio was lost just before it, and
    when the last came in.
    """

    samples: np.ndarray
    sample_rate_hz: int
    captured_at: float
    gap_s: float
    arrived: float


class Source(Protocol):
    name: str
    # The listener sets this after each block. A source may hold back this much audio and deliver it
    # as one block, which saves wake-ups and delays no event.
    wanted_s: float

    @property
    def overruns(self) -> int:
        """How many times a buffer has overflowed."""

    @property
    def max_pause_s(self) -> float:
        """How long audio may stop arriving, just now, and yet turn out to be whole.

        It is 0 for a source that cannot catch up, and while a connection is known to be broken.
        """

    def blocks(self) -> Iterator[Audio]:
        """Yield audio as it comes, until the source ends or is stopped. It may hang."""

    def stop(self) -> None:
        """Ask blocks to return. Any thread may call this, and it does not wait."""
