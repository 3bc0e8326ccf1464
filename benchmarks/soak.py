"""Days of audio through the daemon at full speed, with faults. Needs Linux."""

import argparse
import logging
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
from aedstream.text_tables import print_markdown

from .processes import status_megabytes

_ROUND_S = 120
_BLOCK_S = 4
# When the knock comes in each round.
_KNOCK_S = 1.0
# The clock begins at the first round whose count of samples does not fit in 32 bits.
_FIRST_S = _ROUND_S * (2**32 // RATE_HZ // _ROUND_S + 1)
# This share of the rounds has a fault, in the block that is in the middle of the siren.
_FAULT_SHARE = 0.02
_FAULTY_BLOCK = 1
_FAULT_GAINS = {"muted": 0, "not finite": np.nan, "clipped": 1e3}
_LOSING_FAULTS = ("gap", "stall")
_STALL_S = 2.6
# Memory is read this many times. In the second half, the settings are reloaded each time.
_N_CHECKS = 50
# The sound card runs slow against the monotonic clock by this share.
_DRIFT = 50e-6


class FaultySource:
    """The demo's scene every two minutes. Gaps, which reset counts, begin halfway."""

    name = "soak"
    overruns = 0
    max_pause_s = 0.0
    wanted_s = 0.0

    def __init__(self, days: float) -> None:
        self._rng = np.random.default_rng(0)
        self.n_rounds = round(days * 86400 / _ROUND_S)
        self._round = 0.002 * coloured_noise(self._rng, _ROUND_S * RATE_HZ, 1).astype(np.float32)
        scene = demo_scene()[0]
        self._round[: scene.size] = scene
        self._began = time.monotonic()
        self.faults: Counter[str] = Counter()
        self.progress = 0.0

    def due(self, clock_s: float) -> float:
        """The time.monotonic() that the drifting card gives to a moment of its audio."""
        return self._began + (clock_s - _FIRST_S) * (1 + _DRIFT)

    def _draw_fault(self) -> str | None:
        if self._rng.random() >= _FAULT_SHARE:
            return None
        kinds = list(_FAULT_GAINS)
        if self.progress > 0.5:
            kinds += _LOSING_FAULTS
        fault = str(self._rng.choice(kinds))
        self.faults[fault] += 1
        return fault

    def blocks(self) -> Iterator[Audio]:
        gap_s = float(_FIRST_S)
        for number in range(self.n_rounds):
            self.progress = number / self.n_rounds
            fault = self._draw_fault()
            for index, block in enumerate(self._round.reshape(-1, _BLOCK_S * RATE_HZ)):
                if fault and index == _FAULTY_BLOCK:
                    if fault == "stall":
                        time.sleep(_STALL_S)
                    if fault in _LOSING_FAULTS:
                        gap_s += _BLOCK_S
                        continue
                    block = (block * _FAULT_GAINS[fault]).clip(-1, 1)
                due = self.due(_FIRST_S + number * _ROUND_S + index * _BLOCK_S)
                yield Audio(block.copy(), RATE_HZ, due, gap_s, due)
                gap_s = 0

    def stop(self) -> None:
        pass


class Tally:
    """What the subscriber has seen, and how far its times were from the source's."""

    def __init__(self, source: FaultySource) -> None:
        self._source = source
        self.phases: Counter[str] = Counter()
        self.open_ids: set[int] = set()
        self.n_knocks = 0
        self.n_reloads = 0
        self.worst_onset_error_s = 0.0
        self.worst_time_error_s = 0.0
        self.memory_mb: list[float] = []

    def add(self, event: Event) -> None:
        assert event.time
        self.phases[event.phase] += 1
        # A start adds its id and its end removes it, so either one alone is left over.
        self.open_ids ^= {event.id}
        due = time.time() - time.monotonic() + self._source.due(event.onset)
        self.worst_time_error_s = max(self.worst_time_error_s, abs(event.time.timestamp() - due))
        if event.label == "knock" and event.phase == "end":
            self.n_knocks += 1
            error_s = abs(event.onset % _ROUND_S - _KNOCK_S)
            self.worst_onset_error_s = max(self.worst_onset_error_s, error_s)

    def rows(self, n_lost: int) -> list[list[object]]:
        messages = f"{self.phases['start']}, {self.phases['end']}, {len(self.open_ids)}, {n_lost}"
        memory_mb = [self.memory_mb[0], max(self.memory_mb), self.memory_mb[-1]]
        return [
            ["Faults", dict(self._source.faults)],
            ["Reloads", self.n_reloads],
            ["Starts, ends, left open, lost", messages],
            ["Knocks found, of those played", f"{self.n_knocks} of {self._source.n_rounds}"],
            ["Worst error of a knock's onset, ms", 1000 * self.worst_onset_error_s],
            ["Worst error of time against the drifting card, ms", 1000 * self.worst_time_error_s],
            ["Own memory after 2%, at most, and last, MB", [round(mb, 1) for mb in memory_mb]],
        ]


def soak(source: FaultySource, folder: Path) -> list[list[object]]:
    store = {"path": str(folder), "max_mb": 20}
    config = load_config(None, {"publish": f"ipc://{folder}/events", "store": store})
    tally = Tally(source)
    with closing(Outputs(config)) as outputs, subscribe(config.publish, timeout_s=5) as events:
        daemon = Daemon(config, outputs, opener=lambda *_: source)
        time.sleep(0.5)
        threading.Thread(target=daemon.run).start()
        for event in events:
            assert isinstance(event, Event)
            tally.add(event)
            n_checks = len(tally.memory_mb) + 1
            if source.progress <= n_checks / _N_CHECKS:
                continue
            # The libraries' pages are left out: the system may drop them, which would hide growth.
            status = Path("/proc/self/status").read_text()
            tally.memory_mb.append(status_megabytes(status, "RssAnon"))
            if source.progress > 0.5:
                changed = replace(config.sources[0], sensitivity=0.55 if n_checks % 2 else 0.5)
                daemon.reload(replace(config, sources=(changed,)))
                tally.n_reloads += 1
    return tally.rows(events.lost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=7)
    source = FaultySource(parser.parse_args().days)
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        rows = soak(source, Path(folder))
    print_markdown("Soak", ["Measure", "Figure"], rows)


if __name__ == "__main__":
    main()
