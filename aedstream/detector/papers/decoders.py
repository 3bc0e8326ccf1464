"""The decoders of Xia et al. 2018 and Yu et al. 2017, made to run online. A step is one frame."""

import numpy as np

from ...kernels.cache import kernel
from ..decoder import DECISION, Decoder, announce
from ..forests import Ballots

# The mass of votes at which evidence is one half.
_HALF_MASS = 0.2
# An offset may lie this many frames past the last frame that its class won.
_OVERRUN = 2


@kernel
def _peak(votes: np.ndarray, first: int, last: int) -> tuple[int, float]:
    """The frame in first..last with most votes on and beside it, and that mass. votes is a ring."""
    mask = votes.size - 1
    best, best_mass, best_score = first, 0.0, 0.0
    for frame in range(first, last + 1):
        mass = votes[(frame - 1) & mask] + votes[frame & mask] + votes[(frame + 1) & mask]
        if mass + votes[frame & mask] > best_score:
            best, best_mass, best_score = frame, mass, mass + votes[frame & mask]
    return best, best_mass


@kernel
def _vote(
    probability: np.ndarray,
    onset: np.ndarray,
    offset: np.ndarray,
    onset_edges: np.ndarray,
    offset_edges: np.ndarray,
    rules: np.ndarray,
    lag: int,
    clock: np.ndarray,
    tracks: np.ndarray,
    votes: np.ndarray,
) -> np.ndarray:
    """Frame m votes for an onset at m - o_on and an offset after m + o_off, with their chances.

    votes (n_streams, n_classes, 2, n_slots) holds rings indexed by frame, and is carried forward
    with tracks. Evidence grows with the mass of the onset peak.
    """
    start, clock[0] = clock[0], clock[0] + probability.shape[1]
    out = np.empty(probability.size, DECISION)
    count, mask = 0, votes.shape[3] - 1
    back, ahead = onset_edges[-1] + 1, offset_edges[-1] + 2
    for step in range(probability.shape[1]):
        now = start + step + 1
        m = now - 1 - lag
        for stream in range(probability.shape[0] if m >= 0 else 0):
            for c in range(probability.shape[2]):
                track, rule = tracks[stream, c], rules[c]
                onsets, offsets = votes[stream, c, 0], votes[stream, c, 1]
                won = probability[stream, step, c] >= rule.floor
                if not (won or track.awake):
                    continue
                if not track.awake:
                    track.awake, track.onset = True, -1
                    votes[stream, c] = 0
                for slot in range(mask + 1):
                    onsets[slot] *= 1 - rule.rate
                    offsets[slot] *= 1 - rule.rate
                onsets[(m + 1) & mask] = offsets[(m + ahead + 1) & mask] = 0
                if won:
                    track.voted = m + 1
                    k = onset[stream, step, c].argmax()
                    onsets[max(0, m - onset_edges[k]) & mask] += onset[stream, step, c, k]
                    k = offset[stream, step, c].argmax()
                    offsets[(m + 1 + offset_edges[k]) & mask] += offset[stream, step, c, k]
                peak, mass = _peak(onsets, max(0, track.previous_offset, m - back), m)
                track.evidence = mass**2 / (mass**2 + _HALF_MASS**2)
                if track.open:
                    track.best = max(track.best, track.evidence)
                    peak, mass = _peak(offsets, max(track.onset + 1, m - back), m + ahead)
                    if mass > 0:
                        track.offset = min(peak, track.voted + _OVERRUN)
                    if m + 1 - track.offset < max(1, rule.gap):
                        continue
                    track.open, track.awake, track.previous_offset = False, False, track.offset
                elif track.evidence >= rule.threshold and abs(peak - track.onset) <= 1:
                    track.open, track.best = True, track.evidence
                    track.onset, track.offset = peak, m + 1
                else:
                    track.onset, track.awake = peak, mass > 0.02
                    continue
                announce(track, stream, c, now, out[count])
                count += 1
    return out[:count]


class XiaDecoder(Decoder):
    """Starts at a heavy onset peak that has stopped moving; ends after the offset peak."""

    def _prepare(self) -> None:
        self._edges = np.array(self.spec.onset_edges), np.array(self.spec.offset_edges)
        n_slots = 1 << int(self._edges[0][-1] + self._edges[1][-1] + 8).bit_length()
        self._votes = np.zeros((*self.tracks.shape, 2, n_slots))

    def _class_state(self) -> tuple[np.ndarray, ...]:
        return self.tracks, self._votes

    def _decide(self, ballots: Ballots) -> np.ndarray:
        onset_edges, offset_edges = self._edges
        return _vote(
            *ballots,
            onset_edges,
            offset_edges,
            self.rules,
            self.spec.lag_frames,
            self._clock,
            self.tracks,
            self._votes,
        )


@kernel
def _count(
    probability: np.ndarray,
    rules: np.ndarray,
    min_active: int,
    lag: int,
    clock: np.ndarray,
    tracks: np.ndarray,
    recent: np.ndarray,
) -> np.ndarray:
    """recent (n_streams, n_classes, window) is a ring of probabilities, carried with tracks."""
    start, clock[0] = clock[0], clock[0] + probability.shape[1]
    out = np.empty(probability.size, DECISION)
    count, window = 0, recent.shape[2]
    for step in range(probability.shape[1]):
        now = start + step + 1
        centre = now - 1 - lag - window // 2
        for stream in range(probability.shape[0] if now > lag else 0):
            for c in range(probability.shape[2]):
                track, rule, ring = tracks[stream, c], rules[c], recent[stream, c]
                ring[now % window] = probability[stream, step, c]
                n_active, total = 0, 0.0
                for chance in ring:
                    if chance >= rule.threshold:
                        n_active, total = n_active + 1, total + chance
                track.evidence = total / max(n_active, min_active + 1)
                if n_active > min_active and centre >= 0:
                    track.offset = centre + 1
                    track.best = max(track.best * track.open, track.evidence)
                    if track.open:
                        continue
                    track.open, track.onset = True, centre
                elif track.open and centre + 1 - track.offset >= rule.gap:
                    track.open = False
                else:
                    continue
                announce(track, stream, c, now, out[count])
                count += 1
    return out[:count]


class YuDecoder(Decoder):
    """Marks the centre of any window that holds enough active frames."""

    def _prepare(self) -> None:
        self._recent = np.zeros((*self.tracks.shape, self.spec.window_frames), np.float32)

    def _class_state(self) -> tuple[np.ndarray, ...]:
        return self.tracks, self._recent

    def reset(self) -> None:
        super().reset()
        self._recent.fill(0)

    def _decide(self, ballots: Ballots) -> np.ndarray:
        settings = self.rules, self.spec.min_active_frames, self.spec.lag_frames
        return _count(ballots.probability, *settings, self._clock, self.tracks, self._recent)
