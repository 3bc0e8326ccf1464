from contextlib import suppress

import click

from ..sinks.terminal import FORMATS
from ..sinks.wire import DEFAULT_ENDPOINT
from . import options


@click.command("subscribe")
@click.argument("endpoint", default=DEFAULT_ENDPOINT)
@options.labels
@click.option("--status", is_flag=True, help="Print each source's status too.")
@options.live_format
def command(endpoint: str, labels: list[str] | None, status: bool, form: str) -> None:
    """Print a daemon's events until interrupted."""
    from ..sinks.zeromq import subscribe

    with subscribe(endpoint, labels=labels, status=status) as messages, suppress(KeyboardInterrupt):
        click.echo(f"aedstream: waiting for events from {endpoint}", err=True)
        for message in messages:
            click.echo(FORMATS[form](message))
