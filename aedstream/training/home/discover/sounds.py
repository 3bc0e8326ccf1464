"""Finds the distinct sounds in a stream, and describes each with one vector: its embedding.

A sound is a stretch in which the built-in net's "any sound" logit is high.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....labels.energy import find_spans
from ....model.model import Model
from ...data.negatives import load_negatives
from ...fit.forests import GLOBAL_SIZE

# At even odds, the stirrings of a real room's tone would join one sound to the next.
_ANY_SOUND_LOG_ODDS = 2.0
# Shorter pauses are part of one sound. So this much on either side of it holds no other.
JOIN_S = 0.6
# A single step over the threshold is usually the room's own noise.
_LEAST_STEPS = 2
# The net notices a sound about this long after it begins, and holds it for this long after it ends.
_LAG_STEPS = 2
_HOLD_STEPS = 9
# The room's noise is measured over this many steps before a sound. It is longer than JOIN_S.
_NOISE_STEPS = 25
# Far more eager than the speech label: it stops most faint phrases too, and few other sounds.
_SPEECH_LOG_ODDS = -2.0
# Noise varies, so this many times its power is taken from a sound's spectrum.
_NOISE_MARGIN = 2
# Bands further than this under a sound's strongest are lost in noise when it is faint.
_SPECTRUM_RANGE_DB = 20
# Against 1 for the net's part. The net ignores pitch, which is all that tells two buzzers apart.
_SPECTRUM_WEIGHT = 0.7
# Whitening adds this share of the mean variance, so as not to magnify directions that hold nothing.
_SHRINKAGE = 0.01
_TINY = 1e-20


class Sound(NamedTuple):
    """speech_log_odds is the highest within it. The embedding has a length of 1."""

    onset_s: float
    offset_s: float
    speech_log_odds: float
    embedding: np.ndarray


@dataclass
class _Stretch:
    """A sound so far. The sums are over its steps, and those of bottlenecks skip its pauses."""

    first_step: int
    end_step: int
    noise_power: np.ndarray
    power_sum: np.ndarray
    bottleneck_sum: np.ndarray
    n_sounding_steps: int = 0
    speech_log_odds: float = -np.inf


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + _TINY)


class _Embedder:
    """Joins the mean global bottleneck to the shape of the spectrum.

    The bottleneck is whitened against everyday sounds, and not against the user's. So a distance
    means the same in a home with one kind of sound as in one with fifty.
    """

    def __init__(self, built_in: Model) -> None:
        net = built_in.frontend.nets[0]
        columns = [*range(GLOBAL_SIZE), built_in.context.any_sound_column]
        weight = net.weights[-1][columns, 0, 0]
        outputs = load_negatives(net).rows @ weight.T + net.biases[-1][columns]
        bottlenecks = outputs[outputs[:, -1] > 0, :-1]
        variances, directions = np.linalg.eigh(np.cov(bottlenecks.T))
        self._mean = bottlenecks.mean(axis=0)
        self._whitening = directions / np.sqrt(variances + _SHRINKAGE * variances.mean())

    def embed(self, bottleneck: np.ndarray, power: np.ndarray) -> np.ndarray:
        whitened = (bottleneck - self._mean) @ self._whitening
        level_db = 10 * np.log10(power.clip(min=_TINY))
        level_db = level_db.clip(min=level_db.max() - _SPECTRUM_RANGE_DB)
        shape = _unit(level_db - level_db.mean())
        return _unit(np.concatenate([_unit(whitened), _SPECTRUM_WEIGHT * shape]))


class SoundFinder:
    """Leaves out speech, and any sound that has speech within JOIN_S of it."""

    def __init__(self, built_in: Model) -> None:
        self.embedding_size = GLOBAL_SIZE + built_in.features.n_bands
        self._context = built_in.context
        self._n_bands = built_in.features.n_bands
        self._step_s = built_in.step_frames / built_in.features.frame_rate_hz
        self._join_steps = round(JOIN_S / self._step_s)
        self._embedder = _Embedder(built_in)
        self.reset()

    def reset(self, first_s: float = 0, last_s: float = np.inf) -> None:
        """Begin a new stream, in which only the sounds between these times count."""
        self._first_s = first_s
        self._last_s = last_s
        self._n_steps = 0
        self._recent_power = np.empty((0, self._n_bands))
        self._open: _Stretch | None = None

    def push(self, rows: np.ndarray, frame_power: np.ndarray) -> list[Sound]:
        """Take the nets' rows (step, column), and the spectrum (frame, band) of the same steps."""
        step_power = frame_power.reshape(len(rows), -1, self._n_bands).mean(axis=1)
        power = np.concatenate([self._recent_power, step_power])
        power_origin = self._n_steps - len(self._recent_power)  # the step of power[0]
        is_sounding = self._mark_sounding(rows)

        sounds = []
        for first, end in find_spans(is_sounding, self._join_steps).tolist():
            first_step = self._n_steps + first
            if self._open and first_step - self._open.end_step >= self._join_steps:
                sounds += self.flush()
            if not self._open:
                self._open = self._begin(first_step, power[: first_step - power_origin])
            new_power = power[self._open.end_step - power_origin : len(self._recent_power) + end]
            self._extend(self._open, rows[first:end][is_sounding[first:end]], new_power)

        self._n_steps += len(rows)
        self._recent_power = power[-_NOISE_STEPS:]
        return sounds

    def flush(self) -> list[Sound]:
        """End the sound that is under way, if any."""
        stretch = self._open
        self._open = None
        if not stretch or stretch.n_sounding_steps < _LEAST_STEPS:
            return []
        if stretch.speech_log_odds > _SPEECH_LOG_ODDS:
            return []
        mean_power = stretch.power_sum / (stretch.end_step - stretch.first_step)
        embedding = self._embedder.embed(
            stretch.bottleneck_sum / stretch.n_sounding_steps,
            mean_power - _NOISE_MARGIN * stretch.noise_power,
        )
        onset_s = stretch.first_step * self._step_s
        offset_s = (
            max(stretch.first_step + _LAG_STEPS, stretch.end_step - _HOLD_STEPS) * self._step_s
        )
        return [Sound(onset_s, offset_s, stretch.speech_log_odds, embedding)]

    def _mark_sounding(self, rows: np.ndarray) -> np.ndarray:
        times_s = (self._n_steps + np.arange(len(rows))) * self._step_s
        is_wanted = (self._first_s <= times_s) & (times_s <= self._last_s)
        is_any_sound = rows[:, self._context.any_sound_column] > _ANY_SOUND_LOG_ODDS
        is_speech = rows[:, self._context.speech_column] > _SPEECH_LOG_ODDS
        return (is_any_sound & is_wanted) | is_speech

    def _begin(self, noticed_step: int, earlier_power: np.ndarray) -> _Stretch:
        first_step = max(0, noticed_step - _LAG_STEPS)
        before = earlier_power[-_NOISE_STEPS:-_LAG_STEPS]
        return _Stretch(
            first_step=first_step,
            end_step=first_step,
            noise_power=np.median(before, axis=0) if len(before) else np.zeros(self._n_bands),
            power_sum=np.zeros(self._n_bands),
            bottleneck_sum=np.zeros(GLOBAL_SIZE),
        )

    def _extend(self, stretch: _Stretch, sounding_rows: np.ndarray, power: np.ndarray) -> None:
        stretch.end_step += len(power)
        stretch.power_sum += power.sum(axis=0)
        stretch.n_sounding_steps += len(sounding_rows)
        stretch.bottleneck_sum += sounding_rows[:, :GLOBAL_SIZE].sum(axis=0)
        speech_log_odds = float(sounding_rows[:, self._context.speech_column].max())
        stretch.speech_log_odds = max(stretch.speech_log_odds, speech_log_odds)
