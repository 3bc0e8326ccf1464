"""Speed and memory on files and arrays, from small inputs to large ones. Needs Linux."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import av
import numpy as np

from aedstream import Detector
from aedstream.sources import synthesis
from aedstream.sources.files import find_audio, read_audio
from aedstream.sources.synthesis import RATE_HZ
from aedstream.text_tables import print_markdown

from .audio import encode
from .processes import status_megabytes


class FileKind(NamedTuple):
    name: str
    suffix: str
    codec: str
    rate_hz: int
    layout: str


class Cost(NamedTuple):
    elapsed_s: float
    cpu_s: float
    peak_mb: float


_PLAIN_WAV = FileKind("16 kHz WAV", "wav", "pcm_s16le", 16000, "mono")
_FILE_KINDS = (
    _PLAIN_WAV,
    FileKind("48 kHz stereo WAV", "wav", "pcm_s16le", 48000, "stereo"),
    FileKind("48 kHz stereo FLAC", "flac", "flac", 48000, "stereo"),
    FileKind("48 kHz stereo MP3", "mp3", "libmp3lame", 48000, "stereo"),
    FileKind("48 kHz stereo Opus", "opus", "libopus", 48000, "stereo"),
)
_N_RUNS = 3
_HOUR_S = 3600
_N_SHORT_FILES = 240
_SHORT_FILE_S = 30
_PUSHED_S = 600
# The hops at which YAMNet is run on files, and live.
_FILE_HOP_S = 0.48
_LIVE_HOP_S = 0.1
# The child reports its own peak: getrusage would count the pages of the parent that forked it.
_RUN_AND_REPORT_MEMORY = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read()))
import aedstream.__main__
"""


def seconds_of(samples: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """One-second blocks, going round again when the audio runs out."""
    n_seconds = len(samples) // RATE_HZ
    blocks = np.split(samples[: n_seconds * RATE_HZ], n_seconds)
    return islice(cycle(blocks), count)


def as_stereo(samples: np.ndarray) -> np.ndarray:
    """The right channel hears it a little later, along with other sounds."""
    right = 0.7 * np.roll(samples, 5) + 0.3 * np.roll(samples, 7 * RATE_HZ)
    return np.column_stack([samples, right])


def encoded(folder: Path, samples: np.ndarray, kind: FileKind, duration_s: int) -> Path:
    """A file of that kind and length, which is written unless the folder has it already."""
    path = folder / f"{kind.rate_hz // 1000}k-{kind.layout}-{duration_s}s.{kind.suffix}"
    if not path.exists():
        if kind.layout == "stereo":
            samples = as_stereo(samples)
        unfinished = path.with_stem("unfinished")
        encode(unfinished, seconds_of(samples, duration_s), kind.codec, kind.rate_hz, kind.layout)
        unfinished.rename(path)
    return path


def _children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


def run_command(*arguments: object) -> Cost:
    """One run of aedstream, start-up included."""
    command = [sys.executable, "-c", _RUN_AND_REPORT_MEMORY, *map(str, arguments)]
    began = time.perf_counter()
    cpu_before_s = _children_cpu_s()
    child = subprocess.run(
        command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    elapsed_s = time.perf_counter() - began
    cpu_s = _children_cpu_s() - cpu_before_s
    return Cost(elapsed_s, cpu_s, status_megabytes(child.stderr, "VmHWM"))


def run_detect(*arguments: object) -> Cost:
    return run_command("detect", "--format", "jsonl", *arguments)


def time_detect(*arguments: object) -> Cost:
    runs = [run_detect(*arguments) for _ in range(_N_RUNS)]
    return Cost(*map(median, zip(*runs, strict=True)))


def time_decoding(path: Path) -> float:
    """The seconds that PyAV takes to decode a file, and do nothing with it."""
    runs_s = []
    for _ in range(_N_RUNS):
        began = time.perf_counter()
        with av.open(path) as container:
            for _frame in container.decode(audio=0):
                pass
        runs_s.append(time.perf_counter() - began)
    return median(runs_s)


def time_peer(samples: np.ndarray, folder: Path, hop_s: float, duration_s: int) -> float:
    """How many times faster than real time YAMNet's inference is, on one core."""
    from train.peer import sliding_scores
    from train.yamnet import Yamnet

    yamnet = Yamnet(folder, keep_tensors=False)
    audio = np.concatenate(list(seconds_of(samples, duration_s)))
    runs_s = []
    for _ in range(_N_RUNS):
        began = time.process_time()
        sliding_scores(yamnet, audio, hop_s)
        runs_s.append(time.process_time() - began)
    return duration_s / median(runs_s)


def describe(cost: Cost, duration_s: int, peer_speed: float | None) -> dict[str, object]:
    """The cells that every run of detect has, by heading."""
    cells: dict[str, object] = {
        "Elapsed, s": f"{cost.elapsed_s:.2f}",
        "CPU, s": f"{cost.cpu_s:.2f}",
        "Times real time": duration_s / cost.elapsed_s,
        "Peak memory, MB": cost.peak_mb,
    }
    if peer_speed:
        cells["Times YAMNet"] = f"{duration_s / cost.elapsed_s / peer_speed:.2f}"
        cells["The same, by CPU"] = f"{duration_s / cost.cpu_s / peer_speed:.2f}"
    return cells


def time_formats(
    samples: np.ndarray, folder: Path, peer_speed: float | None
) -> Iterator[dict[str, object]]:
    costs = {}
    for kind in _FILE_KINDS:
        path = encoded(folder, samples, kind, _HOUR_S)
        decoding_s = time_decoding(path)
        costs[kind] = time_detect(path)
        elapsed_s = costs[kind].elapsed_s
        plain_s = costs[_PLAIN_WAV].elapsed_s
        yield {
            "An hour of": kind.name,
            **describe(costs[kind], _HOUR_S, peer_speed),
            "Decoding alone, s": f"{decoding_s:.2f}",
            "Over decoding + 16 kHz WAV": f"{elapsed_s / (decoding_s + plain_s):.2f}",
            "Less 16 kHz WAV, over decoding": f"{(elapsed_s - plain_s) / decoding_s:.2f}",
        }


def time_lengths(
    samples: np.ndarray, folder: Path, longest_s: int, peer_speed: float | None
) -> Iterator[dict[str, object]]:
    for duration_s in (10, longest_s):
        cost = time_detect(encoded(folder, samples, _PLAIN_WAV, duration_s))
        yield {"16 kHz WAV": f"{duration_s:,} s", **describe(cost, duration_s, peer_speed)}
    with TemporaryDirectory() as short_files:
        for number in range(_N_SHORT_FILES):
            blocks = seconds_of(samples[number * RATE_HZ :], _SHORT_FILE_S)
            encode(Path(short_files, f"{number}.wav"), blocks, "pcm_s16le", RATE_HZ)
        for jobs in sorted({1, os.cpu_count() or 1}):
            cost = time_detect(short_files, "--jobs", jobs)
            name = f"{_N_SHORT_FILES} files of {_SHORT_FILE_S} s, --jobs {jobs}"
            yield {"16 kHz WAV": name, **describe(cost, _N_SHORT_FILES * _SHORT_FILE_S, peer_speed)}


def time_pushes(samples: np.ndarray) -> Iterator[list[object]]:
    samples = np.concatenate(list(seconds_of(samples, _PUSHED_S)))
    for block_s in (0.01, 0.04, 1, _PUSHED_S):
        detector = Detector().warm_up()
        blocks = samples.reshape(-1, round(block_s * RATE_HZ))
        began = time.perf_counter()
        for block in blocks:
            detector.push(block)
        yield [f"{block_s:g} s", _PUSHED_S / (time.perf_counter() - began)]


def print_rows(title: str, rows: Iterator[dict[str, object]]) -> None:
    table = list(rows)
    print_markdown(title, list(table[0]), [list(row.values()) for row in table])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--audio", type=Path, help="a folder of recordings; default: the demo's scene"
    )
    parser.add_argument("--yamnet", type=Path, help="time YAMNet too, from this folder")
    parser.add_argument("--hours", type=float, default=10, help="the length of the longest file")
    parser.add_argument("--encoded", type=Path, help="keep the encoded files here, and reuse them")
    arguments = parser.parse_args()
    samples = np.tile(synthesis.demo_scene()[0], 20)
    if arguments.audio:
        samples = np.concatenate(
            [read_audio(path, RATE_HZ) for path in find_audio(arguments.audio)]
        )
    print_markdown("Detector.push", ["Block", "Times real time"], time_pushes(samples))
    peer_speed = None
    if arguments.yamnet:
        peer_speed = time_peer(samples, arguments.yamnet, _FILE_HOP_S, _HOUR_S)
        live_speed = time_peer(samples, arguments.yamnet, _LIVE_HOP_S, _PUSHED_S)
        speeds = [[f"{_FILE_HOP_S} s", peer_speed], [f"{_LIVE_HOP_S} s", live_speed]]
        print_markdown("YAMNet, inference alone", ["Hop", "Times real time"], speeds)
    with TemporaryDirectory() as temporary:
        folder = arguments.encoded or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        print_rows("detect by format, start-up included", time_formats(samples, folder, peer_speed))
        longest_s = round(_HOUR_S * arguments.hours)
        print_rows("detect by length", time_lengths(samples, folder, longest_s, peer_speed))


if __name__ == "__main__":
    main()
