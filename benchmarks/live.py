"""The daemon and YAMNet's loop, on the same virtual microphone at once. Needs PulseAudio."""

import argparse
import json
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import zmq
from scipy import signal

from aedstream.daemon.config import load_config
from aedstream.detector.sensitivity import EAGER_SENSITIVITY
from aedstream.evaluation.bench import time_live_streams
from aedstream.labels.spans import Span
from aedstream.sources.files import write_clip
from aedstream.sources.microphone import Microphone
from aedstream.text_tables import print_markdown
from train.recordings import Recordings
from train.yamnet import Yamnet

from .loops import BLOCK_S, HOP_S, RATE_HZ
from .processes import CpuMeter, family, megabytes, running

_ALIGN_S = 3
_ALIGN_BLOCK_S = 0.01
_PEER = "YAMNet"
# What the one recording is called in a Recordings.
_RECORDING = Path()


class Received(NamedTuple):
    wall_time: float
    body: Any


@dataclass
class System:
    """A process that publishes. capture_loop names the loop that does only its capturing."""

    name: str
    capture_loop: str
    pid: int
    socket: zmq.Socket[bytes]
    start_up_s: float
    received: list[Received] = field(default_factory=list)


def join_scenes(home: Recordings, seconds: float) -> tuple[np.ndarray, list[Span]]:
    """Scenes from all over the set, end to end, after a burst of noise to align by."""
    parts = [np.random.default_rng(0).normal(0, 0.01, _ALIGN_S * RATE_HZ)]
    spans = []
    for path in np.random.default_rng(0).permutation(np.array(list(home.audio))):
        start_s = sum(map(len, parts)) / RATE_HZ
        if start_s >= seconds:
            break
        spans += [span.later_by(start_s) for span in home.reference[path]]
        parts.append(home.audio[path])
    return np.concatenate(parts), spans


def play(path: Path, sink: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(["paplay", "-d", sink, "--latency-msec=500", path])


def start_aligned(path: Path, samples: np.ndarray, device: str, sink: str) -> float:
    """Start playing, and return the wall time at which the first sample reached the microphone."""
    microphone = Microphone(device, RATE_HZ, _ALIGN_BLOCK_S, 1)
    blocks: list[np.ndarray] = []
    for audio in microphone.blocks():
        if not blocks:
            play(path, sink)
        blocks.append(audio.samples[:, 0])
        if len(blocks) == round(_ALIGN_S / _ALIGN_BLOCK_S):
            microphone.stop()
            break
    recording = np.concatenate(blocks)
    lag = signal.correlate(recording, samples[:RATE_HZ], "valid").argmax()
    before_last_block_s = (recording.size - blocks[-1].size - lag) / RATE_HZ
    return time.time() - time.monotonic() + audio.captured_at - before_last_block_s


def our_spans(received: Sequence[Received], began: float) -> list[Span]:
    started_s = {}
    spans = []
    for wall_time, body in received:
        if body.get("phase") == "start":
            started_s[body["id"]] = wall_time - began
        elif body.get("phase") == "end" and body["id"] in started_s:
            onset_s = datetime.fromisoformat(body["time"]).timestamp() - began
            offset_s = onset_s + body["offset"] - body["onset"]
            spans.append(Span(onset_s, offset_s, body["label"], started_s[body["id"]]))
    return spans


def peer_spans(
    received: Sequence[Received], began: float, scene: Recordings, labels: list[str]
) -> list[Span]:
    """With the threshold and shifts that suit this very run best."""
    windows = [message for message in received if message.wall_time > began]
    scores = np.array([message.body for message in windows])
    spans = []
    for span in scene.best_threshold({_RECORDING: scores}, labels, HOP_S)[_RECORDING]:
        deciding = windows[round((span.started_s or 0) / HOP_S) - 1]
        spans.append(Span(span.onset_s, span.offset_s, span.label, deciding.wall_time - began))
    return spans


def launch(
    opened: ExitStack, name: str, capture_loop: str, command: Sequence[Any], endpoint: str
) -> System:
    """Run a command that ends with where to publish, and wait for its first message."""
    socket: zmq.Socket[bytes] = opened.enter_context(zmq.Context.instance().socket(zmq.SUB))
    socket.reconnect_ivl = 10
    socket.subscribe(b"")
    socket.connect(endpoint)
    launched = time.monotonic()
    process = opened.enter_context(running(*command, endpoint))
    socket.poll()
    return System(name, capture_loop, process.pid, socket, time.monotonic() - launched)


def launch_systems(opened: ExitStack, device: str, yamnet: Path, folder: Path) -> list[System]:
    default = ["aedstream", "listen", "--device", device, "--publish"]
    eager = [
        "aedstream",
        "listen",
        "--sensitivity",
        EAGER_SENSITIVITY,
        "--device",
        device,
        "--publish",
    ]
    eager_name = f"aedstream, sensitivity {EAGER_SENSITIVITY}"
    peer = ["benchmarks.loops", "yamnet", device, yamnet]
    return [
        launch(opened, "aedstream, default", "capture", default, f"ipc://{folder}/0"),
        launch(opened, eager_name, "capture", eager, f"ipc://{folder}/1"),
        launch(opened, _PEER, "yamnet", peer, f"ipc://{folder}/2"),
    ]


def receive(systems: Sequence[System], is_done: Callable[[], bool]) -> None:
    poller = zmq.Poller()
    for system in systems:
        poller.register(system.socket, zmq.POLLIN)
    while not is_done():
        ready = dict(poller.poll(100))
        for system in systems:
            if system.socket in ready:
                body = json.loads(system.socket.recv_multipart()[-1])
                system.received.append(Received(time.time(), body))


def score(system: System, began: float, reference: Sequence[Span], yamnet: Path) -> list[object]:
    """Its delay, and its event F."""
    scene = Recordings({_RECORDING: reference}, {})
    if system.name == _PEER:
        spans = peer_spans(system.received, began, scene, list(Yamnet(yamnet).classes))
    else:
        spans = our_spans(system.received, began)
    figures = scene.score({_RECORDING: spans})
    event_f = f"{figures['event_f']:.2f} ({figures['matched_events']} of {len(reference)})"
    return [figures["alert_delay_ms"], event_f]


def report_side_by_side(
    arguments: argparse.Namespace, path: Path, samples: np.ndarray, reference: Sequence[Span]
) -> None:
    with ExitStack() as opened:
        systems = launch_systems(opened, arguments.device, arguments.yamnet, path.parent)
        pids = {system.name: system.pid for system in systems}
        for loop in ("capture", "yamnet"):
            pids[loop] = opened.enter_context(
                running("benchmarks.loops", loop, arguments.device)
            ).pid
        time.sleep(2)
        # Aligning must not hold up the subscriber, whose receipts are being timed.
        with ThreadPoolExecutor(1) as thread:
            aligned = thread.submit(start_aligned, path, samples, arguments.device, arguments.sink)
            ends = time.time() + samples.size / RATE_HZ + 1
            receive(systems, aligned.done)
        began = aligned.result()
        meters = {name: CpuMeter(pid) for name, pid in pids.items()}
        receive(systems, lambda: time.time() >= ends)
        cpu = {name: meter.share() for name, meter in meters.items()}
        memory_mb = {name: megabytes(*family(pid)) for name, pid in pids.items()}

    rows = []
    for system in sorted(systems, key=lambda system: system.name):
        figures = score(system, began, reference, arguments.yamnet)
        less_capture = cpu[system.name] - cpu[system.capture_loop]
        costs = [f"{cpu[system.name]:.2%}", f"{less_capture:.2%}", memory_mb[system.name]]
        rows.append([system.name, *figures, *costs, system.start_up_s])
    headings = [
        "System",
        "Onset to subscriber, ms",
        "Event F",
        "CPU",
        "Less capture",
        "MB",
        "Start, s",
    ]
    print_markdown("Side by side", headings, rows)


def report_alone(path: Path, device: str, sink: str, seconds: float) -> None:
    player = play(path, sink)
    config = load_config(None, {"sensitivity": 0.9})
    timings = time_live_streams(config, lambda _: Microphone(device, RATE_HZ, BLOCK_S), 1, seconds)
    player.kill()
    rows = []
    for name, times_ms in (
        ("its decision", timings.blocks_ms),
        ("a subscriber", timings.events_ms),
    ):
        percentiles = np.percentile(times_ms or [np.nan], [50, 99, 100]).tolist()
        rows.append([name, len(times_ms), *percentiles])
    headings = ["Until", "Count", "Median, ms", "p99", "Worst"]
    print_markdown("Alone: a block's arrival to", headings, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a folder of recordings with a reference.tsv")
    parser.add_argument("yamnet", type=Path)
    parser.add_argument("--device", required=True, help="the PortAudio input")
    parser.add_argument("--sink", required=True, help="the PulseAudio sink that feeds it")
    parser.add_argument("--seconds", type=float, default=240)
    arguments = parser.parse_args()
    samples, reference = join_scenes(Recordings.read(arguments.home), arguments.seconds)
    with TemporaryDirectory() as folder:
        path = Path(folder, "scenes.wav")
        write_clip(path, samples, RATE_HZ)
        report_side_by_side(arguments, path, samples, reference)
        report_alone(path, arguments.device, arguments.sink, arguments.seconds / 3)


if __name__ == "__main__":
    main()
