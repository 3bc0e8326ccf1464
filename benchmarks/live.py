"""The daemon and YAMNet's loop, on the same virtual microphones at once. Needs PulseAudio."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from aedstream.daemon.config import load_config
from aedstream.evaluation.bench import time_live_streams
from aedstream.sources.microphone import Microphone
from aedstream.text_tables import print_markdown
from train.recordings import Recordings

from .live_cost import report_cost
from .live_delay import report_delay
from .loops import BLOCK_S, RATE_HZ
from .rooms import Room, playing, share_scenes
from .systems import DEFAULT, EAGER

_PARTS = ("delay", "cost", "compute")


def report_compute(room: Room, seconds: float) -> None:
    config = load_config(None, {"sensitivity": 0.9})
    with playing(room):
        timings = time_live_streams(
            config, lambda _: Microphone(room.device, RATE_HZ, BLOCK_S), 1, seconds
        )
    rows = []
    for name, times_ms in (
        ("its decision", timings.blocks_ms),
        ("a subscriber", timings.events_ms),
    ):
        percentiles = np.percentile(times_ms or [np.nan], [50, 99, 100]).tolist()
        rows.append([name, len(times_ms), *percentiles])
    headings = ["Until", "Count", "Median, ms", "p99", "Worst"]
    print_markdown("Alone: a block's arrival to", headings, rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a folder of recordings with a reference.tsv")
    parser.add_argument("yamnet", type=Path)
    parser.add_argument(
        "--device", required=True, action="append", help="a PortAudio input; repeat to share out"
    )
    parser.add_argument(
        "--sink", required=True, action="append", help="the PulseAudio sink that feeds each"
    )
    parser.add_argument("--seconds", type=float, default=np.inf, help="of scenes for each device")
    parser.add_argument("--eager", action="store_true", help=f"time the delay of {EAGER} too")
    parser.add_argument("--turns", type=int, default=5, help="for the cost")
    parser.add_argument("--turn-seconds", type=float, default=30)
    parser.add_argument("--only", choices=_PARTS, nargs="+", default=_PARTS)
    arguments = parser.parse_args()
    if len(arguments.device) != len(arguments.sink):
        parser.error("give one --sink for each --device")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    home = Recordings.read(arguments.home)
    with TemporaryDirectory() as folder:
        rooms = share_scenes(
            home, arguments.device, arguments.sink, arguments.seconds, Path(folder)
        )
        if "cost" in arguments.only:
            report_cost(rooms[0], arguments.yamnet, arguments.turns, arguments.turn_seconds)
        if "compute" in arguments.only:
            report_compute(rooms[0], arguments.turn_seconds)
        if "delay" in arguments.only:
            ours = [DEFAULT, EAGER] if arguments.eager else [DEFAULT]
            report_delay(ours, rooms, arguments.yamnet)


if __name__ == "__main__":
    main()
