"""Times as label files spell them: 62.5, 62,5 or 1:02.5."""

import re

# Four months. A larger number is a date or a count of samples.
_MAX_TIME_S = 1e7
_MAX_TIME_CHARS = 40
_TIME = re.compile(
    r"(?:(?:(?P<hours>\d+):)?(?P<minutes>\d+):)?"
    r"(?P<seconds>\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|[.,]\d+)",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def round_time(time_s: float) -> float:
    """Rounding to nanoseconds hides the error of adding floats."""
    return round(time_s, 9)


def match_time(text: str) -> re.Match[str] | None:
    return _TIME.fullmatch(text) if len(text) < _MAX_TIME_CHARS else None


def parse_time(text: str, unit_s: float) -> float:
    """Return seconds, or raise ValueError. unit_s applies to a plain number."""
    if unit_s < 1 and _THOUSANDS.fullmatch(text):
        raise ValueError(f"the comma in {text!r} ms may mark thousands or decimals")
    parts = match_time(text)
    if parts:
        hours = float(parts["hours"] or 0)
        minutes = float(parts["minutes"] or 0)
        seconds = float(parts["seconds"].replace(",", "."))
        if ":" not in text:
            seconds *= unit_s
        total_s = round_time(3600 * hours + 60 * minutes + seconds)
        if total_s <= _MAX_TIME_S:
            return total_s
    raise ValueError(f"{text[:_MAX_TIME_CHARS]!r} is not a time in seconds, such as 62.5 or 1:02.5")
