"""The alarm signals that the built-in model confirms by rule."""

from aedstream.model.patterns import BeepPattern

PATTERNS = (
    # T3, from a piezo horn or a 520 Hz low-frequency sounder.
    BeepPattern(
        label="smoke_alarm",
        low_hz=2400,
        high_hz=4000,
        count=3,
        on_s=0.5,
        off_s=0.5,
        min_pause_s=0.9,
        max_pause_s=2.1,
    ),
    BeepPattern(
        label="smoke_alarm",
        low_hz=480,
        high_hz=560,
        count=3,
        on_s=0.5,
        off_s=0.5,
        min_pause_s=1.0,
        max_pause_s=2.0,
    ),
    # T4, for carbon monoxide.
    BeepPattern(
        label="smoke_alarm",
        low_hz=2600,
        high_hz=3700,
        count=4,
        on_s=0.1,
        off_s=0.1,
        min_pause_s=4.2,
        max_pause_s=5.8,
    ),
)
