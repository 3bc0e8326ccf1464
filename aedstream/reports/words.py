"""How a report's figures are said to a person."""

from functools import lru_cache

from .report import Report, Row

BOUTS = (
    "A count is of bouts, not of single sounds: twenty barks that come every 0.4 s are one event."
    " A pause of more than 0.3 s, by default, begins another. Seconds say how long they lasted."
)
# With a little more missing, a share is no longer rounded up to all of it.
_WHOLE_SHARE = 0.999


def title(report: Report) -> str:
    question = report.question
    period = f"night ({question.night})" if question.by == "night" else question.by
    return f"Sounds by {period}, in {question.zone} time"


def notes(report: Report) -> list[str]:
    sentences = [BOUTS]
    if len(report.sources) > 1:
        sentences.append(
            f"This adds up {len(report.sources)} sources, so a sound that two heard counts twice."
            " Time in which any of them was lost or silent does not count as listened."
        )
    if report.has_deletions:
        sentences.append("Some of this time, or of its sounds, has been deleted from the store.")
    return sentences


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


def figures(row: Row) -> list[str]:
    """The count, the seconds, the loudest level and the time listened."""
    count, seconds, level_dbfs, level_db_spl, _ = row.total
    listened = listened_share(row.listened_s, row.period.length_s)
    return [str(count), f"{seconds:.1f}", _loudest(level_dbfs, level_db_spl), listened]


@lru_cache(256)  # most periods and labels have the same
def listened_share(listened_s: float | None, length_s: float) -> str:
    if listened_s is None:
        return "not recorded"
    if listened_s == 0:
        return "not listened"
    share = listened_s / length_s
    percent = 100 if share >= _WHOLE_SHARE else min(99, round(100 * share))
    return f"{duration(listened_s)} ({percent or '<1'}%)"


def _loudest(level_dbfs: float | None, level_db_spl: float | None) -> str:
    if level_db_spl is not None:
        return f"{level_db_spl:.0f} dB SPL"
    return "" if level_dbfs is None else f"{level_dbfs:.0f} dBFS"
