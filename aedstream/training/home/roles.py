"""The labels that discover and tune treat apart from the others."""

from ...labels.spans import label_key
from ...messages.events import COMMONPLACE, UNCLAIMED, WARNINGS

_WARNING_WORDS = {"alarm", "siren"}
_LOW_BATTERY = "low_battery"


def is_commonplace(label: str) -> bool:
    return label_key(label) in (*COMMONPLACE, UNCLAIMED)


def is_warning(label: str) -> bool:
    """Sirens count too, an alarm's low battery, and taught labels such as gas_alarm."""
    words = label_key(label).split("_")
    return label in (*WARNINGS, _LOW_BATTERY) or not _WARNING_WORDS.isdisjoint(words)
