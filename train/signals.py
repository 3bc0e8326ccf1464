"""The alarm signals that the built-in model confirms by rule."""

from aedstream.detector.patterns import Pattern

PATTERNS = (
    # T3, from a piezo horn or a 520 Hz low-frequency sounder.
    Pattern(
        "smoke_alarm", 2400, 4000, count=3, on_s=0.5, off_s=0.5, min_pause_s=0.9, max_pause_s=2.1
    ),
    Pattern(
        "smoke_alarm", 480, 560, count=3, on_s=0.5, off_s=0.5, min_pause_s=1.0, max_pause_s=2.0
    ),
    # T4, for carbon monoxide.
    Pattern(
        "smoke_alarm", 2600, 3700, count=4, on_s=0.1, off_s=0.1, min_pause_s=4.2, max_pause_s=5.8
    ),
)
