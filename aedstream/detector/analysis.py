"""Scores and embeddings for programs: from a file, an array, or samples that are pushed."""

from typing import Any

from numpy.typing import ArrayLike

from .curves import Curves, EmbeddingTap, Receiver, Tap
from .detector import Audio, Detector, ModelChoice, check_rate_is_known


class _CurveStream:
    """A kind of stream provides _attach_tap."""

    def __init__(
        self, model: ModelChoice = None, *, sample_rate_hz: int | None = None, **settings: Any
    ) -> None:
        check_rate_is_known(sample_rate_hz)
        self._detector = Detector(model, sample_rate_hz=sample_rate_hz, **settings)
        self._pieces: list[Curves] = []
        self._tap = self._attach_tap(self._detector, self._pieces.append)

    @staticmethod
    def _attach_tap(detector: Detector, receive: Receiver) -> Tap:
        raise NotImplementedError

    @classmethod
    def _of_whole(cls, audio: Audio, model: ModelChoice, settings: dict[str, Any]) -> Curves:
        detector = Detector.for_audio(audio, model, **settings)
        pieces: list[Curves] = []
        tap = cls._attach_tap(detector, pieces.append)
        detector.hear(audio)
        return Curves.join([tap.empty(), *pieces])

    def push(self, samples: ArrayLike) -> Curves:
        """Take samples as Detector does, and return the rows that are now final, if any."""
        self._detector.push(samples)
        return self._take_pieces()

    def flush(self) -> Curves:
        """Return the other rows, up to the last sample. The clock goes on from there."""
        self._detector.flush()
        return self._take_pieces()

    def _take_pieces(self) -> Curves:
        joined = Curves.join([self._tap.empty(), *self._pieces])
        self._pieces.clear()
        return joined


class ScoreStream(_CurveStream):
    """Push samples in, and get each label's scores out. It takes the settings of Detector.

    Rows come 1 s late, or 30 s and more if a pattern or a template finds any of the labels.
    """

    @staticmethod
    def _attach_tap(detector: Detector, receive: Receiver) -> Tap:
        return detector.send_scores(receive)


class EmbeddingStream(_CurveStream):
    """Push samples in, and get an embedding out for each step. It takes Detector's settings."""

    @staticmethod
    def _attach_tap(detector: Detector, receive: Receiver) -> Tap:
        tap = EmbeddingTap(detector.model, receive)
        detector.set_tap(tap)
        return tap


def scores(audio: Audio, model: ModelChoice = None, **settings: Any) -> Curves:
    """Return each label's score for every step of a file, or of an array with its sample_rate_hz.

    settings are those of Detector.
    """
    return ScoreStream._of_whole(audio, model, settings)


def embeddings(audio: Audio, model: ModelChoice = None, **settings: Any) -> Curves:
    """Return the net's output for every step of a file, or of an array with its sample_rate_hz."""
    return EmbeddingStream._of_whole(audio, model, settings)
