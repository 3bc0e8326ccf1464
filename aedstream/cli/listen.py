import os
import signal
from contextlib import closing
from typing import Any

import click

from ..sinks.wire import DEFAULT_ENDPOINT
from . import options


@click.command("listen")
@click.option(
    "--device",
    "devices",
    metavar="INDEX|NAME",
    multiple=True,
    help="A microphone from `aedstream devices`; may be repeated.  [default: the system's]",
)
@click.option(
    "--input",
    "files",
    metavar="FILE",
    multiple=True,
    help="An audio file, heard at its real pace; may be repeated.",
)
@click.option("--publish", metavar="ENDPOINT", default=DEFAULT_ENDPOINT, help="Where ZeroMQ binds.")
@options.live_format
@options.detector
def command(
    devices: tuple[str, ...], files: tuple[str, ...], publish: str, form: str, **settings: Any
) -> None:
    """Listen to microphones and publish events over ZeroMQ."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))  # nothing is open yet, and compiling is slow

    from ..daemon.inputs import open_inputs
    from ..daemon.supervisor import Daemon
    from ..sinks.terminal import Terminal
    from ..sinks.zeromq import Publisher

    # Binding first gives waiting subscribers time to join before the first event.
    with closing(Publisher(publish)) as publisher:
        daemon = Daemon(open_inputs(devices, files, **settings), publisher)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: daemon.stop())
        terminal = Terminal(form, daemon.levels, on_hang_up=daemon.stop)
        daemon.sinks.append(terminal.send)
        try:
            daemon.run()
        finally:
            printed = terminal.close()
    if daemon.stuck or not printed:
        # A normal exit would wait for the frozen sound server or the stalled reader.
        os._exit(0)
