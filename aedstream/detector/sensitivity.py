"""How sensitivity, from 0 to 1, moves each class's threshold.

Training sets the threshold at the default sensitivity. From there it follows straight lines, in
log-odds, through these points:

    0    the strictest that still lets the class be heard
    0.5  the model's own threshold for the class
    0.8  the model's eager threshold, if it has one, or a little under a class's own if lower
    1    a little under even odds
"""

import numpy as np

from ..model.decoders import DecoderSpec, logistic, logit

DEFAULT_SENSITIVITY = 0.5
EAGER_SENSITIVITY = 0.8
# All the rest are in log-odds. Below this, nearly every vote would start an event.
_MOST_LENIENT = -0.5
# Forests are hardly ever surer than this, so a higher threshold would mute its class.
_STRICTEST = 7.0
# The least that each point lies from the model's own threshold, so that the control always acts.
_LEAST_RISE_AT_0 = 0.5
_LEAST_FALL_WHEN_EAGER = 0.25
_LEAST_FALL_AT_1 = 1.0


def thresholds_at(spec: DecoderSpec, sensitivities: np.ndarray) -> np.ndarray:
    """Return each class's threshold, given each class's sensitivity."""
    log_odds = []
    for usual, sensitivity in zip(logit(spec.thresholds), sensitivities, strict=True):
        points = _points(usual, spec.eager_threshold)
        log_odds.append(np.interp(sensitivity, list(points), list(points.values())))
    return logistic(np.array(log_odds))


def sensitivities_for(spec: DecoderSpec, thresholds: np.ndarray) -> np.ndarray:
    """The inverse of thresholds_at. A threshold that is out of reach gets 0 or 1."""
    sensitivities = []
    for usual, wanted in zip(logit(spec.thresholds), logit(thresholds), strict=True):
        points = _points(usual, spec.eager_threshold)
        # Thresholds fall as sensitivity rises, and interp needs them rising.
        sensitivities.append(np.interp(wanted, list(points.values())[::-1], list(points)[::-1]))
    return np.array(sensitivities)


def _points(usual: float, eager_threshold: float | None) -> dict[float, float]:
    """From sensitivity, in rising order, to one class's threshold in log-odds."""
    most_lenient = min(_MOST_LENIENT, usual - _LEAST_FALL_AT_1)
    strictest = max(_STRICTEST, usual + _LEAST_RISE_AT_0)
    # A low threshold may rise no further than it may fall.
    mirrored = 2 * usual - most_lenient
    strictest = min(strictest, mirrored)
    points = {0.0: strictest, DEFAULT_SENSITIVITY: usual}
    if eager_threshold:
        eager = min(float(logit(eager_threshold)), usual - _LEAST_FALL_WHEN_EAGER)
        points[EAGER_SENSITIVITY] = max(eager, most_lenient)
    points[1.0] = most_lenient
    return points
