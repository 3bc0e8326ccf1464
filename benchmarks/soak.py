"""Days of audio through the daemon at full speed, with faults. Needs Linux."""

import argparse
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from aedstream import Event, subscribe
from aedstream.daemon.config import load_config
from aedstream.daemon.outputs import Outputs
from aedstream.daemon.supervisor import Daemon
from aedstream.sources.base import Audio
from aedstream.sources.synthesis import RATE_HZ, coloured_noise, demo_scene
from train.report import table

from .processes import megabytes

_ROUND_S, _BLOCK_S, _KNOCK_S = 120, 4, 1.0
_FIRST_S = _ROUND_S * (2**32 // RATE_HZ // _ROUND_S + 1)
# The sound card runs slow against the monotonic clock by this share.
_DRIFT = 50e-6


class Faulty:
    """The demo's scene every two minutes. Gaps, which reset counts, begin halfway."""

    name, overruns = "soak", 0

    max_pause_s = 0.0

    def __init__(self, days: float) -> None:
        self._rng, self._n_rounds = np.random.default_rng(0), round(days * 86400 / _ROUND_S)
        self._round = 0.002 * coloured_noise(self._rng, _ROUND_S * RATE_HZ, 1).astype(np.float32)
        scene = demo_scene()[0]
        self._round[: scene.size] = scene
        self.faults: Counter[str] = Counter()
        self.began, self.progress = time.monotonic(), 0.0

    def due(self, clock_s: float) -> float:
        return self.began + (clock_s - _FIRST_S) * (1 + _DRIFT)

    def blocks(self) -> Iterator[Audio]:
        gap_s = float(_FIRST_S)
        for number in range(self._n_rounds):
            self.progress = number / self._n_rounds
            kinds = ["muted", "not finite", "clipped"] + ["gap", "stall"] * (self.progress > 0.5)
            fault = str(self._rng.choice(kinds)) if self._rng.random() < 0.02 else ""
            self.faults[fault] += 1
            for at, block in enumerate(self._round.reshape(-1, _BLOCK_S * RATE_HZ)):
                if at == 1 and fault in ("gap", "stall"):  # in the middle of the siren
                    time.sleep(2.6 * (fault == "stall"))
                    gap_s += _BLOCK_S
                    continue
                if at == 1 and fault:
                    block = (block * {"muted": 0, "not finite": np.nan}.get(fault, 1e3)).clip(-1, 1)
                due = self.due(_FIRST_S + number * _ROUND_S + at * _BLOCK_S)
                yield Audio(block.copy(), RATE_HZ, due, gap_s, due)
                gap_s = 0

    def stop(self) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=7)
    source = Faulty(parser.parse_args().days)
    logging.disable(logging.WARNING)
    counts, unended, memory, clock_s, wall_s = Counter[str](), set[int](), list[float](), 0.0, 0.0
    with TemporaryDirectory() as folder:
        store = {"path": folder, "max_mb": 20}
        config = load_config(None, {"publish": f"ipc://{Path(folder, 'events')}", "store": store})
        with closing(Outputs(config)) as outputs, subscribe(config.publish, timeout_s=5) as events:
            daemon = Daemon(config, outputs, opener=lambda *_: source)
            time.sleep(0.5)
            threading.Thread(target=daemon.run).start()
            for event in events:
                assert isinstance(event, Event)
                assert event.time
                counts[event.phase] += 1
                unended ^= {event.id}
                due = time.time() - time.monotonic() + source.due(event.onset)
                wall_s = max(wall_s, abs(event.time.timestamp() - due))
                if (event.label, event.phase) == ("knock", "end"):
                    counts["knocks"] += 1
                    clock_s = max(clock_s, abs(event.onset % _ROUND_S - _KNOCK_S))
                if source.progress > (len(memory) + 1) / 50:
                    memory.append(megabytes(os.getpid()))
                    if source.progress > 0.5:
                        changed = replace(config.sources[0], sensitivity=0.5 + len(memory) % 2 / 20)
                        daemon.reload(replace(config, sources=(changed,)))
                        counts["reloads"] += 1
    rows: list[list[object]] = [
        ["Faults", dict(source.faults - Counter({"": source.faults[""]}))],
        ["Reloads", counts["reloads"]],
        [
            "Starts, ends, left open, lost",
            f"{counts['start']}, {counts['end']}, {len(unended)}, {events.lost}",
        ],
        ["Knocks found, of those played", f"{counts['knocks']} of {source.faults.total()}"],
        ["Worst error of a knock's onset, ms", 1000 * clock_s],
        ["Worst error of time against the drifting card, ms", 1000 * wall_s],
        [
            "Memory after 2%, at most, and last, MB",
            [round(x, 1) for x in (memory[0], max(memory), memory[-1])],
        ],
    ]
    table("Soak", ["Measure", "Figure"], rows)


if __name__ == "__main__":
    main()
