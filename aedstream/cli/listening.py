"""What the commands that listen through hours of files share: progress, failures and times."""

import logging
from typing import Any

import click

from ..errors import AedstreamError

log = logging.getLogger(__name__)


class Failures:
    """A bad file gets one line and the rest are still read, but the exit status is then 1."""

    def __init__(self) -> None:
        self.happened = False

    def report(self, error: AedstreamError | str) -> None:
        log.error("%s", error)
        self.happened = True

    def exit_if_any(self) -> None:
        if self.happened:
            click.get_current_context().exit(1)


def progress_bar() -> Any:
    """On a terminal, it counts the seconds of audio that its update is given."""
    from tqdm import tqdm

    shown = "listened to {n:.1f} h in {elapsed}"
    return tqdm(bar_format=shown, unit_scale=1 / 3600, total=0, disable=None, leave=False)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def as_clock(time_s: float) -> str:
    """As a player shows a place in a file."""
    minutes, seconds = divmod(int(time_s), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}"


def as_amount(time_s: float) -> str:
    if time_s < 120:
        return f"{time_s:.0f} s"
    if time_s < 7200:
        return f"{time_s / 60:.0f} minutes"
    return f"{time_s / 3600:.1f} hours"
