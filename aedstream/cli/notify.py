from datetime import UTC, datetime
from pathlib import Path

import click

from ..errors import AedstreamError
from . import options


@click.command("notify")
@click.argument("urls", metavar="[URL]...", nargs=-1)
@click.option("--config", type=options.FILE, help="Test each [[notify]] table of these settings.")
@click.option("--warning", is_flag=True, help="Send it with a warning's high priority.")
def command(urls: tuple[str, ...], config: Path | None, warning: bool) -> None:
    """Send a test notification to each URL, such as ntfy://TOPIC."""
    from ..daemon.settings import Config
    from ..settings_file import convert, read_toml
    from ..sinks.notify.notice import Notice
    from ..sinks.notify.service import Service
    from ..sinks.settings import Notify

    targets = [Notify(url=url) for url in urls]
    if config:
        targets = [*convert(read_toml(config), Config, config).notify, *targets]
    if not targets:
        raise click.UsageError("give a URL, or --config with a file that has a [[notify]] table.")
    services = {}
    for number, target in enumerate(targets, 1):
        name = f"notify {number}"
        services[name] = Service(target.url, name, is_urgent=warning)

    notice = Notice(kind="test", time=datetime.now(UTC))
    problems = []
    for target, (name, service) in zip(targets, services.items(), strict=True):
        failure = service.send(notice.sentence(target.zone()))
        if failure:
            problems.append(f"{name} ({service.shown}): {failure.text}")
        else:
            print(f"{name} ({service.shown}): sent")
    if problems:
        raise AedstreamError(f"{'; '.join(problems)}; check the URL, its login and the network")
