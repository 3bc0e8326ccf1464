import logging
import sqlite3
import sys
from pathlib import Path

import click

from ..errors import AedstreamError
from ..local_time import zone_named
from . import options

log = logging.getLogger(__name__)
# The question lists this many events, and this many examples. --dry-run lists them all.
_MOST_LISTED = 20


@click.command("delete")
@click.argument("store", type=options.PATH)
@click.option(
    "--event",
    "numbers",
    metavar="NUMBER",
    type=click.IntRange(1, 10**18),
    multiple=True,
    help="An event, with its clip and examples. --since TIME --dry-run lists the numbers.",
)
@click.option("--since", metavar="TIME", help="From this date or time on.")
@click.option("--until", metavar="TIME", help="Up to, and not including, this date or time.")
@options.timezone
@click.option("--source", metavar="NAME", help="Only what this source heard.")
@options.labels
@click.option(
    "--example", "examples", type=options.FILE, multiple=True, help="A file in corrections/."
)
@click.option("--taught-label", metavar="NAME", help="Its examples, and its place in the model.")
@click.option("--with-events", is_flag=True, help="The taught label's past events too.")
@click.option("--compact", is_flag=True, help="Only rewrite the database, however large it is.")
@click.option("--dry-run", is_flag=True, help="List what would go, and change nothing.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def command(
    store: Path,
    numbers: tuple[int, ...],
    since: str | None,
    until: str | None,
    timezone: str | None,
    source: str | None,
    labels: list[str] | None,
    examples: tuple[Path, ...],
    taught_label: str | None,
    with_events: bool,
    compact: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Delete events, a range of time, examples or a taught label from a store, for good."""
    from ..deleting import outcome
    from ..store.database import require_store
    from ..web.home.answers import Answers
    from . import deletions

    has_range = any(value is not None for value in (since, until, source, labels))
    if sum([bool(numbers), has_range, bool(examples), taught_label is not None, compact]) != 1:
        raise click.UsageError(
            "Choose one of --event, a range (--since, --until, --source, --labels), --example,"
            " --taught-label and --compact."
        )
    if with_events and taught_label is None:
        raise click.UsageError("--with-events goes with --taught-label.")
    require_store(store)
    if compact:
        if not dry_run:
            deletions.tell_notes(outcome.compact(store))
        return

    if outcome.was_interrupted(store) and not dry_run:
        deletions.tell_notes(outcome.compact(store))
        log.info("cleared what an interrupted deletion had left of the rows that it took")

    zone = zone_named(timezone)
    try:
        if numbers:
            deletion = deletions.of_events(store, numbers)
        elif examples:
            deletion = deletions.of_examples(store, examples)
        elif taught_label is not None:
            deletion = deletions.of_label(store, taught_label, with_events)
        else:
            deletion = deletions.of_range(store, since, until, zone, source, labels)
        if dry_run or not yes:
            deletions.list_contents(store, deletion, zone, None if dry_run else _MOST_LISTED)
    except sqlite3.Error as error:
        raise AedstreamError(f"{store}: the store cannot be read ({error})") from None
    if dry_run:
        log.info("would delete %s", deletions.summary(deletion.preview, deletion.subject))
        deletions.tell_notes(deletion.preview)
        return
    if not yes:
        _confirm(deletions.summary(deletion.preview, deletion.subject))
    try:
        done = deletion.carry_out()
    except KeyboardInterrupt:
        log.error("only part may have been deleted; run the same command again to finish")
        raise
    Answers(store).forget_deleted()
    log.info("deleted %s", deletions.summary(done, deletion.subject))
    deletions.tell_notes(done)


def _confirm(summary: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise AedstreamError(f"there is no terminal to ask on; add --yes to delete {summary}")
    if not click.confirm(f"Delete {summary}? This cannot be undone.", err=True):
        raise AedstreamError("nothing was deleted")
