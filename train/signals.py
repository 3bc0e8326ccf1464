"""The warning signals that the built-in model finds by rule. docs/warnings.md describes them."""

from aedstream.model.patterns import BeepPattern, ChirpPattern, OverlapPattern, TonePattern

# T3, the evacuation signal, from a piezo horn. Its pitch drifts, so a room makes its level uneven.
_T3 = BeepPattern(
    label="smoke_alarm",
    also=("alarm",),
    low_hz=2400,
    high_hz=4000,
    count=3,
    on_s=0.5,
    off_s=0.5,
    min_pause_s=0.9,
    max_pause_s=2.1,
    max_spread_db=15.0,
    max_wobble_bands=0.1,
    max_droop=0.15,
    min_clear_db=3.0,
)
# T3 from a loudspeaker or a buzzer, which need not be tonal. Music lies here, so it must be even.
# A bell's partials swell and sink as they beat, so a pause must also be really quiet.
# Through a wall, little is left of a buzzer but its lowest partial.
_LOW_T3 = _T3.replace(
    low_hz=100,
    high_hz=2400,
    min_tone_db=-10.0,
    max_spread_db=3.0,
    max_wobble_bands=0.3,
    min_clear_db=2.0,
    min_fill=0.85,
    min_next_rise_db=9.0,
)
_TWO_T3 = OverlapPattern(
    label="smoke_alarm",
    also=("alarm",),
    low_hz=2750,
    high_hz=3700,
    count=3,
    on_s=0.5,
    off_s=0.5,
    pause_s=1.5,
)
# T4, for carbon monoxide.
_T4 = BeepPattern(
    label="co_alarm",
    also=("smoke_alarm", "alarm"),
    low_hz=2600,
    high_hz=3700,
    count=4,
    on_s=0.1,
    off_s=0.1,
    min_pause_s=4.2,
    max_pause_s=5.8,
    max_spread_db=8.0,
    max_wobble_bands=0.15,
    max_droop=0.3,
    min_rise_db=14.0,
    min_clear_db=3.0,
    min_lead_db=-10.0,
)
# A long echo fills T4's short gaps. With no gaps to vouch for it, it must be pure.
_ECHOING_T4 = _T4.replace(
    min_tone_db=12.0, max_spread_db=5.0, min_clear_db=None, min_lead_db=-3.0, min_repetition=0.8
)

# A tone with no rhythm to vouch for it must be loud and pure, as a whine or a whistle is not.
_STEADY = TonePattern(
    label="alarm",
    low_hz=2400,
    high_hz=3700,
    min_s=4.0,
    min_dbfs=-60.0,
    min_tone_db=22.0,
    min_lead_db=10.0,
    max_wobble_bands=0.06,
)
# Among other sounds it is less pure, so it must keep its pitch and level better, and for longer.
_LONG_STEADY = _STEADY.replace(
    min_s=10.0, min_tone_db=14.0, min_lead_db=4.0, max_wobble_bands=0.025, max_droop_db=1.0
)
_PULSES = TonePattern(
    label="alarm",
    low_hz=2400,
    high_hz=3700,
    min_s=4.0,
    min_tone_db=12.0,
    min_lead_db=2.0,
    max_wobble_bands=0.12,
    min_flutter_db=1.0,
    max_droop_db=4.0,
    max_period_s=0.52,
    min_repetition=0.4,
)
_SWEEP = TonePattern(
    label="alarm",
    low_hz=2650,
    high_hz=3700,
    min_s=4.0,
    min_tone_db=6.0,
    min_lead_db=3.0,
    min_wobble_bands=0.4,
    max_wobble_bands=3.5,
    max_droop_db=4.0,
    max_period_s=1.1,
    min_repetition=0.6,
)
# A hammered bell: one high partial, whose level flutters.
_BELL = TonePattern(
    label="alarm",
    low_hz=4100,
    high_hz=4800,
    min_s=4.5,
    min_tone_db=12.0,
    min_lead_db=-18.0,
    max_wobble_bands=0.25,
    min_flutter_db=2.7,
)
# Kept up for this long, and this pure, pulses and sweeps are no clock's.
_SURELY_SMOKE = {"label": "smoke_alarm", "also": ("alarm",), "min_s": 10.0}
# A clock's beeps are no longer than its gaps, and a bell's strokes fade. A ringing glass beats, so
# the pulses must also be very even.
_LONG_PULSES = _PULSES.replace(
    **_SURELY_SMOKE, min_lead_db=6.0, min_loud_share=0.62, max_fading_share=0.4, min_repetition=0.8
)
# A room makes a drifting horn's pulses less even. That will do if they are slower than a glass's.
_LONG_SLOW_PULSES = _LONG_PULSES.replace(min_period_s=0.26, min_repetition=0.65)
# A whistler stops for breath, so a sweep must not.
_LONG_SWEEP = _SWEEP.replace(
    **_SURELY_SMOKE, min_lead_db=6.0, min_repetition=0.7, min_loud_share=0.93
)

# Every 30 to 60 s, with a tenth to spare.
_CHIRPS = ChirpPattern(
    label="low_battery", low_hz=2400, high_hz=4200, min_period_s=27.0, max_period_s=66.0
)

PATTERNS = (
    _T3,
    _LOW_T3,
    _TWO_T3,
    _T4,
    _ECHOING_T4,
    _STEADY,
    _LONG_STEADY,
    _PULSES,
    _SWEEP,
    _BELL,
    _LONG_PULSES,
    _LONG_SLOW_PULSES,
    _LONG_SWEEP,
    _CHIRPS,
)
