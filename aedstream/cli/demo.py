import logging
import threading
from contextlib import closing

import click

from ..sinks.terminal import FORMATS

log = logging.getLogger(__name__)


@click.command("demo")
@click.option("--format", "form", type=click.Choice(list(FORMATS)), default="table")
def command(form: str) -> None:
    """Play a synthetic scene through the daemon to a subscriber. Needs no microphone."""
    from ..daemon.supervisor import Daemon
    from ..sinks.zeromq import Publisher, subscribe
    from ..sources.playback import Playback
    from ..stream import Detector
    from ..synthesis import RATE_HZ, demo_scene

    samples, script = demo_scene()
    log.info("the scene has %s", ", ".join(f"{what} at {onset_s:g} s" for onset_s, what in script))
    log.info("starting; the first run compiles for up to half a minute")
    detector = Detector(source="demo")
    source = Playback("demo", [samples], RATE_HZ, detector.model.step_samples)
    # Any free port, so that the demo can run beside a real daemon.
    with (
        closing(Publisher("tcp://127.0.0.1:*")) as publisher,
        subscribe(publisher.endpoint, timeout_s=0.3) as events,
    ):
        daemon = Daemon([(source, detector)], publisher)
        thread = threading.Thread(target=daemon.run)
        thread.start()
        try:
            running = True
            while running:
                running = thread.is_alive()
                for event in events:
                    click.echo(FORMATS[form](event))
        finally:
            daemon.stop()
            thread.join()
