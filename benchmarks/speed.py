"""Speed and memory through each interface, from small inputs to large ones. Needs Linux."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from aedstream import Detector, Event, subscribe
from aedstream.sources import synthesis
from aedstream.sources.files import find_audio, read_audio
from aedstream.text_tables import print_markdown
from train.peer import RATE_HZ

from .audio import encode
from .processes import CpuMeter, megabytes, running, status_megabytes


class FileKind(NamedTuple):
    name: str
    suffix: str
    codec: str
    rate_hz: int
    layout: str
    durations_s: tuple[int, ...] = (900,)


_FILE_KINDS = (
    FileKind("16 kHz WAV", "wav", "pcm_s16le", 16000, "mono", (10, 3600, 36000)),
    FileKind("48 kHz stereo WAV", "wav", "pcm_s16le", 48000, "stereo"),
    FileKind("44.1 kHz stereo FLAC", "flac", "flac", 44100, "stereo"),
    FileKind("44.1 kHz stereo MP3", "mp3", "libmp3lame", 44100, "stereo"),
    FileKind("48 kHz Opus", "opus", "libopus", 48000, "mono"),
)
_N_SHORT_FILES = 240
_SHORT_FILE_S = 30
# Each live stream plays a file this long, which begins this much further into the audio.
_STREAM_S = 60
_STREAM_SHIFT_S = 11
_WATCH_S = 20
_PUSHED_S = 600
# The child reports its own peak: getrusage would count the pages of the parent that forked it.
_RUN_AND_REPORT_MEMORY = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read()))
import aedstream.__main__
"""


def seconds_of(samples: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """One-second blocks, going round again when the audio runs out."""
    n_seconds = samples.size // RATE_HZ
    blocks = samples[: n_seconds * RATE_HZ].reshape(n_seconds, RATE_HZ)
    return islice(cycle(blocks), count)


def _children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


def time_detect(name: str, duration_s: int, *arguments: object) -> list[object]:
    """A table's row for one run of the command, start-up included."""
    command = [sys.executable, "-c", _RUN_AND_REPORT_MEMORY, "detect", "--format", "jsonl"]
    command += map(str, arguments)
    began = time.perf_counter()
    cpu_before_s = _children_cpu_s()
    child = subprocess.run(
        command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    elapsed_s = time.perf_counter() - began
    cpu_s = _children_cpu_s() - cpu_before_s
    peak_mb = status_megabytes(child.stderr, "VmHWM")
    return [name, duration_s, f"{elapsed_s:.1f}", f"{cpu_s:.1f}", duration_s / elapsed_s, peak_mb]


def time_files(samples: np.ndarray, longest_s: float) -> Iterator[list[object]]:
    with TemporaryDirectory() as folder:
        for kind in _FILE_KINDS:
            path = Path(folder, f"a.{kind.suffix}")
            for duration_s in kind.durations_s:
                if duration_s > longest_s:
                    continue
                encode(path, seconds_of(samples, duration_s), kind.codec, kind.rate_hz, kind.layout)
                yield time_detect(kind.name, duration_s, path)
                path.unlink()
        for number in range(_N_SHORT_FILES):
            blocks = seconds_of(samples[number * RATE_HZ :], _SHORT_FILE_S)
            encode(Path(folder, f"{number}.wav"), blocks, "pcm_s16le", RATE_HZ)
        for jobs in sorted({1, os.cpu_count() or 1}):
            name = f"{_N_SHORT_FILES} WAV files, --jobs {jobs}"
            yield time_detect(name, _N_SHORT_FILES * _SHORT_FILE_S, folder, "--jobs", jobs)


def time_listen(paths: Sequence[Path], endpoint: str) -> list[object]:
    """The daemon as users run it, on files at their real pace, and a subscriber in this process."""
    inputs = [f"--input={path}" for path in paths]
    lags_ms = []
    with (
        running("aedstream", "listen", *inputs, "--publish", endpoint) as daemon,
        subscribe(endpoint, status=True) as messages,
    ):
        next(messages)
        meter = CpuMeter(daemon.pid)
        while meter.elapsed_s < _WATCH_S:
            message = next(messages)
            if isinstance(message, Event) and message.time:
                due = message.time.timestamp() + message.decided - message.onset
                lags_ms.append(1000 * (time.time() - due))
        costs = [f"{meter.share():.0%}", megabytes(daemon.pid)]
    median_ms, p99_ms = np.percentile(lags_ms, [50, 99]).tolist()
    return [len(paths), len(lags_ms), median_ms, p99_ms, messages.lost, *costs]


def time_streams(samples: np.ndarray, counts: Sequence[int]) -> Iterator[list[object]]:
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.wav") for number in range(max(counts))]
        for number, path in enumerate(paths):
            shifted = np.roll(samples, -number * _STREAM_SHIFT_S * RATE_HZ)
            encode(path, seconds_of(shifted, _STREAM_S), "pcm_s16le", RATE_HZ)
        for count in counts:
            yield time_listen(paths[:count], f"ipc://{folder}/s")


def time_pushes(samples: np.ndarray) -> Iterator[list[object]]:
    samples = np.concatenate(list(seconds_of(samples, _PUSHED_S)))
    for block_s in (0.01, 0.04, 1, _PUSHED_S):
        detector = Detector().warm_up()
        blocks = samples.reshape(-1, round(block_s * RATE_HZ))
        began = time.perf_counter()
        for block in blocks:
            detector.push(block)
        yield [f"{block_s:g} s", _PUSHED_S / (time.perf_counter() - began)]


def time_peer(samples: np.ndarray, folder: Path) -> Iterator[list[object]]:
    from train.peer import sliding_scores
    from train.yamnet import Yamnet

    yamnet = Yamnet(folder, keep_tensors=False)
    for hop_s, duration_s in ((0.48, 3600), (0.1, 600)):
        audio = np.concatenate(list(seconds_of(samples, duration_s)))
        began = time.process_time()
        sliding_scores(yamnet, audio, hop_s)
        cpu_s = time.process_time() - began
        yield [f"{hop_s} s", duration_s, f"{cpu_s:.1f}", duration_s / cpu_s]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--audio", type=Path, help="a folder of recordings; default: the demo's scene"
    )
    parser.add_argument("--yamnet", type=Path, help="time YAMNet too, from this folder")
    parser.add_argument("--hours", type=float, default=10, help="skip longer files")
    parser.add_argument("--streams", type=int, nargs="*", default=[1, 200, 300])
    arguments = parser.parse_args()
    samples = np.tile(synthesis.demo_scene()[0], 20)
    if arguments.audio:
        samples = np.concatenate(
            [read_audio(path, RATE_HZ) for path in find_audio(arguments.audio)]
        )
    print_markdown("Detector.push", ["Block", "Times real time"], time_pushes(samples))
    if arguments.yamnet:
        headings = ["Hop", "Audio, s", "CPU, s", "Times real time"]
        print_markdown("YAMNet, inference alone", headings, time_peer(samples, arguments.yamnet))
    headings = ["File", "Audio, s", "Elapsed, s", "CPU, s", "Times real time", "Peak memory, MB"]
    print_markdown(
        "aedstream detect, start-up included", headings, time_files(samples, 3600 * arguments.hours)
    )
    if arguments.streams:
        headings = ["Streams", "Messages", "Median, ms", "p99", "Lost", "CPU", "MB"]
        print_markdown("aedstream listen", headings, time_streams(samples, arguments.streams))


if __name__ == "__main__":
    main()
