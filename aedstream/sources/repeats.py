"""Recognises audio that a server sends again after a reconnection."""

import zlib
from array import array

import av
import numpy as np

# 2 MB, and over six hours of AAC or MP3. Beyond that, the older half is forgotten.
_MAX_PACKETS = 1 << 20
# A connection that broke may have torn its last packets.
_TORN_PACKETS = 2
# Silence or a test tone repeats itself, in fewer different packets than this or in many places.
_VARIED_PACKETS = 8
# Such audio is taken as live unless the repeat is over within this time, as a download's would be.
_DOUBT_S = 2.0


class RepeatFilter:
    """Remembers a checksum of each packet, and finds where a new connection overlaps them.

    A microphone never gives the same packets twice, so a run of equal ones has come before.
    """

    def __init__(self) -> None:
        self._checksums = array("H")
        self.reconnect()

    def reconnect(self) -> None:
        self.is_seamless = False  # whether the first new packet follows the last old one
        self._is_matching = True
        self._n_matched = 0
        self._variety: set[int] = set()
        self._began = 0.0
        # The places in _checksums at which this connection may have begun.
        self._starts = np.empty(0, np.intp)

    def is_repeat(self, packet: av.Packet | bytes, now: float) -> bool:
        checksum = zlib.crc32(packet) & 0xFFFF
        if self._is_matching:
            if self._matches(checksum, now):
                return True
            self._is_matching = False
        if len(self._checksums) >= _MAX_PACKETS:
            del self._checksums[: _MAX_PACKETS // 2]
        self._checksums.append(checksum)
        return False

    def _matches(self, checksum: int, now: float) -> bool:
        checksums = np.frombuffer(self._checksums, np.uint16)
        if not self._n_matched:
            self._began = now
            starts = np.flatnonzero(checksums == checksum)
        else:
            starts = self._starts[self._starts + self._n_matched < checksums.size]
            starts = starts[checksums[starts + self._n_matched] == checksum]
        del checksums  # an array cannot change size while numpy looks into it
        is_varied = len(self._variety) >= _VARIED_PACKETS
        is_sure = is_varied and starts.size == 1
        if starts.size and (is_sure or now - self._began < _DOUBT_S):
            self._starts = starts
            self._n_matched += 1
            self._variety.add(checksum)
            return True
        if is_varied and not starts.size:
            self._join()
        return False

    def _join(self) -> None:
        """Make what is remembered end with the packets that this connection repeated."""
        start = int(self._starts[-1])
        end = start + self._n_matched
        self.is_seamless = len(self._checksums) - end <= _TORN_PACKETS
        if self.is_seamless:
            del self._checksums[end:]
        else:
            self._checksums.extend(self._checksums[start:end])
