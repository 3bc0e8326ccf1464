import click

from ..sinks.terminal import printable
from ..sources.devices import list_devices


@click.command("devices")
def command() -> None:
    """List the microphones that `listen --device` can use."""
    devices = list_devices()
    print("index  channels   rate  name")
    for device in devices:
        notes = f"{device.host}, default" if device.is_default else device.host
        name = printable(f"{device.name} ({notes})")
        print(f"{device.index:5}  {device.n_channels:8} {device.sample_rate_hz:6}  {name}")
