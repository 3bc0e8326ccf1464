import logging
import sys
from typing import Any

import click

from ..console import write_unbuffered
from ..messages.wire import DEFAULT_ENDPOINT
from ..sinks.terminal import FORMATS
from . import options, signals

log = logging.getLogger(__name__)
# How often it looks for a signal while no message comes.
_POLL_S = 0.2
# Only a stalled reader takes this long. The event that it missed then comes again with --resume.
_STOP_WITHIN_S = 2


@click.command("subscribe")
@click.argument("endpoints", metavar="[ENDPOINT]...", nargs=-1)
@options.labels
@click.option("--status", is_flag=True, help="Print each source's status too.")
@click.option(
    "--resume", type=options.FILE, help="Read the daemons' stores, and keep the place in this file."
)
@click.option("--key", type=options.FILE, help="For CURVE: this subscriber's .key_secret file.")
@click.option(
    "--server-key", type=options.FILE, multiple=True, help="The .key of all daemons, or of each."
)
@options.live_format
def command(endpoints: tuple[str, ...], form: str, **settings: Any) -> None:
    """Print daemons' events until interrupted."""
    from ..messages.subscription import subscribe

    endpoints = endpoints or (DEFAULT_ENDPOINT,)
    with subscribe(endpoints, timeout_s=_POLL_S, **settings) as messages:
        stop = signals.StopRequest(within_s=_STOP_WITHIN_S)
        log.info("waiting for events from %s", ", ".join(endpoints))
        while not stop.received:
            message = next(messages, None)
            if message:
                write_unbuffered(sys.stdout, FORMATS[form](message) + "\n")
