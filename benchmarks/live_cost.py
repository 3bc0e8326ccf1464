"""The CPU and memory that one microphone takes."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aedstream import Detector
from aedstream.sources.batches import MAX_BATCH_BLOCKS
from aedstream.sources.files import read_audio
from aedstream.text_tables import print_markdown

from .loops import BLOCK_S, RATE_HZ
from .processes import CpuMeter, family, megabytes, running
from .rooms import ALIGN_S, Room, playing
from .systems import DEFAULT, PEER, launch, receive


class Cost(NamedTuple):
    """CPU is a share of one core."""

    cpu: float
    capture_cpu: float
    cpu_above_capture: float
    memory_mb: float
    start_up_s: float


_ROWS = {
    "cpu": ("Share of a core", ".2%"),
    "capture_cpu": ("Capture alone", ".2%"),
    "cpu_above_capture": ("Above capture alone", ".2%"),
    "memory_mb": ("Memory with the capture process, MB", ".0f"),
    "start_up_s": ("Launch to the first message, s", ".2f"),
}


def _batch_blocks(room: Room, seconds: float) -> list[int]:
    """How many blocks the daemon takes in each batch, as it hears the room's first seconds."""
    samples = read_audio(room.path, RATE_HZ)[: round(seconds * RATE_HZ)]
    detector = Detector()
    batch_blocks = []
    while samples.size:
        n_blocks = min(round(detector.wanted_s / BLOCK_S), MAX_BATCH_BLOCKS)
        batch, samples = np.split(samples, [round(n_blocks * BLOCK_S * RATE_HZ)])
        detector.push(batch)
        batch_blocks.append(n_blocks)
    return batch_blocks


def _take_turn(room: Room, yamnet: Path, seconds: float, batches: Sequence[int]) -> dict[str, Cost]:
    """Each side and its capture alone, all newly started."""
    loops = {
        DEFAULT: ["capture", room.device, *map(str, batches)],
        PEER: ["yamnet", room.device],
    }
    with ExitStack() as opened:
        systems = {name: launch(opened, name, room.device, yamnet) for name in loops}
        captures = {}
        for name, arguments in loops.items():
            captures[name] = opened.enter_context(running("benchmarks.loops", *arguments))
        opened.enter_context(playing(room))
        time.sleep(ALIGN_S)
        whole = {name: CpuMeter(system.pid) for name, system in systems.items()}
        alone = {name: CpuMeter(process.pid) for name, process in captures.items()}
        receive(list(systems.values()), lambda: whole[PEER].elapsed_s >= seconds)
        costs = {}
        for name, system in systems.items():
            if captures[name].poll() is not None:
                raise SystemExit(f"the capture loop of {name} stopped")
            cpu = whole[name].share()
            capture_cpu = alone[name].share()
            memory_mb = megabytes(*family(system.pid))
            costs[name] = Cost(cpu, capture_cpu, cpu - capture_cpu, memory_mb, system.start_up_s)
    return costs


def report_cost(room: Room, yamnet: Path, n_turns: int, turn_s: float) -> None:
    batches = _batch_blocks(room, ALIGN_S + turn_s)
    turns = [_take_turn(room, yamnet, turn_s, batches) for _ in range(n_turns)]
    rows = []
    for field, (title, form) in _ROWS.items():
        ours = np.array([getattr(turn[DEFAULT], field) for turn in turns])
        peers = np.array([getattr(turn[PEER], field) for turn in turns])
        ratios = ours / peers
        medians = [format(np.median(ours), form), format(np.median(peers), form)]
        spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
        rows.append([title, *medians, f"{np.median(ratios):.2f}", spread])
    title = f"One microphone: medians of {n_turns} turns, {np.mean(batches):.1f} blocks a batch"
    print_markdown(title, ["Measure", DEFAULT, PEER, "Ratio", "Its range"], rows)
