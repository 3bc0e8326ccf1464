"""Remembers a failure between runs, since a service manager restarts a daemon every few seconds."""

import time
from contextlib import suppress
from urllib.parse import quote

from ..state_folder import state_folder

_TELL_AGAIN_AFTER_S = 1800


def is_failure_news(endpoint: str) -> bool:
    """True at most once in half an hour, for the daemon that publishes on endpoint."""
    stamp = state_folder() / "failures" / quote(endpoint, safe="")
    with suppress(OSError):
        if abs(time.time() - stamp.stat().st_mtime) < _TELL_AGAIN_AFTER_S:
            return False
    with suppress(OSError):  # too many messages are better than none
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()
    return True
