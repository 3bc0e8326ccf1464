"""The daemon and YAMNet's loop, hearing the same virtual microphone at once. Needs PulseAudio."""

import argparse
import json
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import zmq
from scipy import signal

from aedstream.daemon.config import load_config
from aedstream.evaluation.bench import run_trial
from aedstream.labels.spans import Span
from aedstream.sources.files import write_clip
from aedstream.sources.microphone import Microphone
from train.recordings import Recordings
from train.report import table
from train.teacher import Yamnet

from .loops import HOP_S, RATE_HZ
from .processes import cpu_seconds, family, megabytes, running
from .scenes import EAGER

_ALIGN_S = 3
Received = list[tuple[float, Any]]


def join_scenes(home: Recordings, seconds: float) -> tuple[np.ndarray, list[Span]]:
    """Scenes from all over the set, end to end, after a burst of noise to align by."""
    parts, spans = [np.random.default_rng(0).normal(0, 0.01, _ALIGN_S * RATE_HZ)], []
    for path in np.random.default_rng(0).permutation(np.array(list(home.audio))):
        if (start_s := sum(map(len, parts)) / RATE_HZ) >= seconds:
            break
        spans += [span.later_by(start_s) for span in home.reference[path]]
        parts.append(home.audio[path])
    return np.concatenate(parts), spans


def play(path: Path, sink: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(["paplay", "-d", sink, "--latency-msec=500", path])


def start_aligned(path: Path, samples: np.ndarray, device: str, sink: str) -> float:
    """Start playing, and return the wall time at which the first sample reached the microphone."""
    microphone, heard = Microphone(device, RATE_HZ, 0.01, 1), list[np.ndarray]()
    for audio in microphone.blocks():
        if not heard:
            play(path, sink)
        heard.append(audio.samples[:, 0])
        if len(heard) == 100 * _ALIGN_S:
            microphone.stop()
            break
    recording = np.concatenate(heard)
    lag = signal.correlate(recording, samples[:RATE_HZ], "valid").argmax()
    back_s = (recording.size - heard[-1].size - lag) / RATE_HZ
    return time.time() - time.monotonic() + audio.captured_at - back_s


def our_spans(received: Received, began: float) -> list[Span]:
    started, spans = {}, []
    for arrived, body in received:
        if body.get("phase") == "start":
            started[body["id"]] = arrived - began
        elif body.get("phase") == "end" and body["id"] in started:
            onset_s = datetime.fromisoformat(body["time"]).timestamp() - began
            offset_s = onset_s + body["offset"] - body["onset"]
            spans.append(Span(onset_s, offset_s, body["label"], started[body["id"]]))
    return spans


def peer_spans(
    received: Received, began: float, scene: Recordings, labels: list[str]
) -> list[Span]:
    """With the threshold and shifts that suit this very run best."""
    times_s, scores = zip(*((at - began, row) for at, row in received if at > began), strict=True)
    (spans,) = scene.best_threshold({Path(): np.array(scores)}, labels, HOP_S).values()
    arrivals_s = [times_s[round((span.started_s or 0) / HOP_S) - 1] for span in spans]
    return [
        Span(s.onset_s, s.offset_s, s.label, at) for s, at in zip(spans, arrivals_s, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a folder of recordings with a reference.tsv")
    parser.add_argument("yamnet", type=Path)
    parser.add_argument("--device", required=True, help="the PortAudio input")
    parser.add_argument("--sink", required=True, help="the PulseAudio sink that feeds it")
    parser.add_argument("--seconds", type=float, default=240)
    arguments = parser.parse_args()
    samples, reference = join_scenes(Recordings.read(arguments.home), arguments.seconds)
    scene, device = Recordings({Path(): reference}, {}), arguments.device
    with TemporaryDirectory() as folder:
        write_clip(path := Path(folder, "scenes.wav"), samples, RATE_HZ)
        listen = "aedstream", "listen", "--device", device, "--publish"
        commands: dict[str, tuple[Any, ...]] = {
            "aedstream, default": listen,
            f"aedstream, sensitivity {EAGER}": (*listen[:2], "--sensitivity", EAGER, *listen[2:]),
            "YAMNet": ("benchmarks.loops", "yamnet", device, arguments.yamnet),
        }
        received, starts_s, sockets, poller = defaultdict(list), {}, {}, zmq.Poller()
        with ExitStack() as opened:
            pids = {}
            for number, (name, command) in enumerate(commands.items()):
                socket: zmq.Socket[bytes] = opened.enter_context(
                    zmq.Context.instance().socket(zmq.SUB)
                )
                socket.reconnect_ivl = 10
                socket.subscribe(b"")
                socket.connect(endpoint := f"ipc://{folder}/{number}")
                launched = time.monotonic()
                pids[name] = opened.enter_context(running(*command, endpoint)).pid
                socket.poll()
                starts_s[name], sockets[socket] = time.monotonic() - launched, name
                poller.register(socket, zmq.POLLIN)
            for name, kind in (("aedstream's capture", "capture"), ("YAMNet's capture", "yamnet")):
                pids[name] = opened.enter_context(running("benchmarks.loops", kind, device)).pid
            time.sleep(2)
            # Aligning must not hold up the subscriber, whose receipts are being timed.
            with ThreadPoolExecutor(1) as thread:
                aligned = thread.submit(start_aligned, path, samples, device, arguments.sink)
                before, ends = dict[str, float](), time.time() + samples.size / RATE_HZ + 1
                while (now := time.time()) < ends:
                    if aligned.done() and not before:
                        before, since = {name: cpu_seconds(pid) for name, pid in pids.items()}, now
                    for socket, _ in poller.poll(100):
                        body = json.loads(socket.recv_multipart()[-1])
                        received[sockets[socket]].append((time.time(), body))
            cpu = {
                name: (cpu_seconds(pid) - before[name]) / (now - since)
                for name, pid in pids.items()
            }
            memory = {name: megabytes(*family(pid)) for name, pid in pids.items()}

        rows, began = [], aligned.result()
        for name, own in received.items():
            labels = list(Yamnet(arguments.yamnet).classes)
            spans = (
                peer_spans(own, began, scene, labels) if name == "YAMNet" else our_spans(own, began)
            )
            figures = scene.score({Path(): spans})
            found = f"{figures['event_f']:.2f} ({figures['matched_events']} of {len(reference)})"
            net = cpu[name] - cpu[f"{name.partition(',')[0]}'s capture"]
            costs = f"{cpu[name]:.2%}", f"{net:.2%}", memory[name], starts_s[name]
            rows.append([name, figures["alert_delay_ms"], found, *costs])
        headings = [
            "System",
            "Onset to subscriber, ms",
            "Event F",
            "CPU",
            "Less capture",
            "MB",
            "Start, s",
        ]
        table("Side by side", headings, sorted(rows))

        player, config = play(path, arguments.sink), load_config(None, {"sensitivity": 0.9})
        trial = run_trial(
            config, lambda _: Microphone(device, RATE_HZ, 0.04), 1, arguments.seconds / 3
        )
        player.kill()
    rows = [
        [name, len(values), *np.percentile(values or [np.nan], [50, 99, 100]).tolist()]
        for name, values in (("its decision", trial.blocks_ms), ("a subscriber", trial.events_ms))
    ]
    table("Alone: a block's arrival to", ["Until", "Count", "Median, ms", "p99", "Worst"], rows)


if __name__ == "__main__":
    main()
