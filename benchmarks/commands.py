"""What the other commands, and users' own models, cost beside plain `detect`. Needs Linux."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from aedstream.text_tables import print_markdown

from .speed import run_command

_START = "2027-01-01T22:00"


def _commands(models: Sequence[Path], folder: Path) -> dict[str, list[object]]:
    """Each one's arguments, but for the recording. folder is for what they write."""
    importing = ["detect", "--start", _START, "--name", "room", "--store"]
    commands: dict[str, list[object]] = {
        "detect": ["detect"],
        "detect --format csv": ["detect", "--format", "csv", "--start", _START],
        "detect --scores": ["detect", "--scores", folder / "scores"],
        "detect --store": [*importing, folder / "store"],
        "detect --store --clips none": [*importing, folder / "bare", "--clips", "none"],
        "discover": ["discover", "-o", folder / "sounds"],
        "tune": ["tune", "-o", folder / "tuned.aed"],
    }
    for model in models:
        commands[f"detect --model {model.name}"] = ["detect", "--model", model]
    return commands


def time_commands(path: Path, models: Sequence[Path]) -> Iterator[list[object]]:
    with TemporaryDirectory() as folder:
        for name, arguments in _commands(models, Path(folder)).items():
            cost = run_command(*arguments, path)
            yield [name, f"{cost.elapsed_s:.1f}", f"{cost.cpu_s:.1f}", cost.peak_mb]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a long one")
    parser.add_argument("models", type=Path, nargs="*")
    arguments = parser.parse_args()
    headings = ["Command", "Elapsed, s", "CPU, s", "Peak memory, MB"]
    print_markdown("With start-up", headings, time_commands(arguments.recording, arguments.models))


if __name__ == "__main__":
    main()
