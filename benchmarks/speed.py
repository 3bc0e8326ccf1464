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

import numpy as np

from aedstream import Detector, Event, subscribe
from aedstream.sources import synthesis
from aedstream.sources.files import find_audio, read_audio
from train.peer import RATE_HZ
from train.report import table

from .audio import encode
from .processes import cpu_seconds, megabytes, running

_FILES = (
    ("16 kHz WAV", "wav", "pcm_s16le", 16000, "mono", (10, 3600, 36000)),
    ("48 kHz stereo WAV", "wav", "pcm_s16le", 48000, "stereo", (900,)),
    ("44.1 kHz stereo FLAC", "flac", "flac", 44100, "stereo", (900,)),
    ("44.1 kHz stereo MP3", "mp3", "libmp3lame", 44100, "stereo", (900,)),
    ("48 kHz Opus", "opus", "libopus", 48000, "mono", (900,)),
)


def seconds_of(samples: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """One-second blocks, going round again when the audio runs out."""
    return islice(
        cycle(samples[: samples.size - samples.size % RATE_HZ].reshape(-1, RATE_HZ)), count
    )


def run_detect(*arguments: object) -> tuple[float, float, float]:
    """Return the elapsed seconds, CPU seconds and peak megabytes of the whole process."""
    # The child reports its own peak: getrusage would count the pages of the parent that forked it.
    code = (
        "import atexit, sys\n"
        "atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read()))\n"
        "import aedstream.__main__"
    )
    began, cpu_before = time.perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, "-c", code, "detect", "--format", "jsonl", *map(str, arguments)]
    status = subprocess.run(
        command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ).stderr
    peak_mb = int(status.split("VmHWM:")[1].split()[0]) / 1024
    return time.perf_counter() - began, sum(os.times()[2:4]) - cpu_before, peak_mb


def time_files(samples: np.ndarray, longest_s: float) -> Iterator[list[object]]:
    def row(name: str, duration_s: int, *arguments: object) -> list[object]:
        elapsed_s, cpu_s, peak_mb = run_detect(*arguments)
        return [
            name,
            duration_s,
            f"{elapsed_s:.1f}",
            f"{cpu_s:.1f}",
            duration_s / elapsed_s,
            peak_mb,
        ]

    with TemporaryDirectory() as folder:
        for name, suffix, codec, rate_hz, layout, durations_s in _FILES:
            for duration_s in (own for own in durations_s if own <= longest_s):
                path = Path(folder, f"a.{suffix}")
                yield row(
                    name,
                    duration_s,
                    encode(path, seconds_of(samples, duration_s), codec, rate_hz, layout),
                )
                path.unlink()
        for number in range(240):
            encode(
                Path(folder, f"{number}.wav"),
                seconds_of(samples[number * RATE_HZ :], 30),
                "pcm_s16le",
                RATE_HZ,
            )
        for jobs in sorted({1, os.cpu_count() or 1}):
            yield row(f"240 WAV files, --jobs {jobs}", 7200, folder, "--jobs", jobs)


def hold_streams(samples: np.ndarray, counts: Sequence[int]) -> Iterator[list[object]]:
    """The daemon as users run it, on files at their real pace, and a subscriber in this process."""
    with TemporaryDirectory() as folder:
        for n in range(max(counts)):
            part = seconds_of(np.roll(samples, -n * 11 * RATE_HZ)[: 60 * RATE_HZ], 60)
            encode(Path(folder, f"{n}.wav"), part, "pcm_s16le", RATE_HZ)
        for count in counts:
            inputs = [f"--input={folder}/{n}.wav" for n in range(count)]
            with (
                running("aedstream", "listen", *inputs, "--publish", f"ipc://{folder}/s") as daemon,
                subscribe(f"ipc://{folder}/s", status=True) as messages,
            ):
                next(messages)
                began, before, lags_ms = time.monotonic(), cpu_seconds(daemon.pid), []
                while (elapsed_s := time.monotonic() - began) < 20:
                    if isinstance(event := next(messages), Event) and event.time:
                        due = event.time.timestamp() + event.decided - event.onset
                        lags_ms.append(1000 * (time.time() - due))
                load = (cpu_seconds(daemon.pid) - before) / elapsed_s
                lags = np.percentile(lags_ms, [50, 99]).tolist()
                yield [
                    count,
                    len(lags_ms),
                    *lags,
                    messages.lost,
                    f"{load:.0%}",
                    megabytes(daemon.pid),
                ]


def time_pushes(samples: np.ndarray) -> Iterator[list[object]]:
    samples = np.concatenate(list(seconds_of(samples, 600)))
    for block_s in (0.01, 0.04, 1, 600):
        detector, blocks = Detector().warm_up(), samples.reshape(-1, round(block_s * RATE_HZ))
        began = time.perf_counter()
        for block in blocks:
            detector.push(block)
        yield [f"{block_s:g} s", 600 / (time.perf_counter() - began)]


def time_peer(samples: np.ndarray, folder: Path) -> Iterator[list[object]]:
    from train.peer import slide
    from train.teacher import Yamnet

    yamnet = Yamnet(folder, teaching=False)
    for hop_s, duration_s in ((0.48, 3600), (0.1, 600)):
        audio, began = np.concatenate(list(seconds_of(samples, duration_s))), time.process_time()
        slide(yamnet, audio, hop_s)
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
    table("Detector.push", ["Block", "Times real time"], time_pushes(samples))
    if arguments.yamnet:
        headings = ["Hop", "Audio, s", "CPU, s", "Times real time"]
        table("YAMNet, inference alone", headings, time_peer(samples, arguments.yamnet))
    headings = ["File", "Audio, s", "Elapsed, s", "CPU, s", "Times real time", "Peak memory, MB"]
    table(
        "aedstream detect, start-up included", headings, time_files(samples, 3600 * arguments.hours)
    )
    if arguments.streams:
        headings = ["Streams", "Messages", "Median, ms", "p99", "Lost", "CPU", "MB"]
        table("aedstream listen", headings, hold_streams(samples, arguments.streams))


if __name__ == "__main__":
    main()
