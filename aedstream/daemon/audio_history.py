"""A source's last seconds, in memory: for clips, examples, and a new model to catch up on."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# How much earlier audio a new detector is given, so that it knows what is going on.
CATCH_UP_S = 3.5


class Block(NamedTuple):
    """Mono samples, and the time of the first on the source's clock."""

    start_s: float
    samples: np.ndarray


def samples_between(
    blocks: Sequence[Block], rate_hz: int, first_s: float, last_s: float
) -> np.ndarray:
    """A copy of as much of that time as the blocks hold. They follow each other without a gap."""
    if not blocks:
        return np.empty(0, np.float32)
    start_s = blocks[0].start_s
    first = max(0, round((first_s - start_s) * rate_hz))
    last = max(0, round((last_s - start_s) * rate_hz))
    return np.concatenate([block.samples for block in blocks])[first:last]


class AudioHistory:
    """Unbroken mono audio, which ends at now_s on the source's clock."""

    def __init__(self) -> None:
        self.blocks: deque[Block] = deque()
        self.rate_hz = 1  # until the first block gives the real one
        self.now_s = 0.0

    def add(self, start_s: float, samples: np.ndarray, rate_hz: int) -> None:
        self.blocks.append(Block(start_s, samples))
        self.rate_hz = rate_hz
        self.now_s = start_s + samples.size / rate_hz

    def drop_before(self, time_s: float) -> None:
        """The block that holds time_s stays."""
        while len(self.blocks) > 1 and self.blocks[1].start_s <= time_s:
            self.blocks.popleft()

    def clear(self) -> None:
        self.blocks.clear()

    def last(self, seconds: float) -> np.ndarray:
        first_s = self.now_s - seconds
        blocks = []
        for block in reversed(self.blocks):
            blocks.append(block)
            if block.start_s <= first_s:
                break
        blocks.reverse()
        return samples_between(blocks, self.rate_hz, first_s, self.now_s)
