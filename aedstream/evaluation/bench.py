"""Measures what this machine does with a model: each stage, and the daemon at its real pace."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np
from msgspec.structs import replace

from ..daemon.config import Config
from ..daemon.outputs import Outputs
from ..daemon.supervisor import Daemon
from ..detector.builder import Chain
from ..detector.detector import Detector
from ..messages.events import Event
from ..messages.subscription import subscribe
from ..messages.wire import Message
from ..sinks.store import Clip
from ..sources.base import Audio, Source
from ..sources.playback import Playback

_SETTLE_S = 1.0


def _single_steps(samples: np.ndarray, step_samples: int) -> np.ndarray:
    n_steps = samples.size // step_samples
    return samples[: n_steps * step_samples].reshape(n_steps, step_samples)


def time_steps(detector: Detector, samples: np.ndarray) -> float:
    """Microseconds a step, pushed one at a time as the daemon does, and back to back."""
    steps = _single_steps(samples, detector.model.step_samples)
    began = time.perf_counter()
    for step in steps:
        detector.push(step)
    elapsed_s = time.perf_counter() - began
    detector.flush()
    return 1e6 * elapsed_s / len(steps)


def time_stages(chain: Chain, samples: np.ndarray, step_samples: int) -> dict[str, float]:
    """Microseconds a step in each stage. Called apart like this, they cost more than when fused."""
    steps = _single_steps(samples, step_samples)
    totals_s: defaultdict[str, float] = defaultdict(float)
    chain.push(steps[:1])  # loads the kernels
    for step in steps:
        began = time.perf_counter()
        for name, _ in chain.run(step[None]):
            ended = time.perf_counter()
            totals_s[name] += ended - began
            began = ended
    return {name: 1e6 * total_s / len(steps) for name, total_s in totals_s.items()}


@dataclass(frozen=True)
class Trial:
    """Milliseconds from a block's arrival until it was heard, and until its event was received."""

    blocks_ms: list[float]
    events_ms: list[float]
    cpu_share: float
    dropped_s: float


class _Timed:
    """A source that notes how long each of its blocks took to be dealt with."""

    max_pause_s = 0.0

    def __init__(self, source: Source, delay_s: float, blocks_ms: list[float]) -> None:
        self._source, self._delay_s, self._blocks_ms = source, delay_s, blocks_ms
        self.name, self.overruns, self.stop, self.arrived = source.name, 0, source.stop, 0.0

    def blocks(self) -> Iterator[Audio]:
        time.sleep(self._delay_s)
        for audio in self._source.blocks():
            self.arrived = audio.arrived
            yield audio
            self._blocks_ms.append(1000 * (time.monotonic() - audio.arrived))


def looped(samples: np.ndarray, rate_hz: int, block_samples: int) -> Callable[[float], Source]:
    """Makes sources that play samples for ever, from a given share of the way in."""
    samples = samples[: samples.size - samples.size % block_samples]
    return lambda share: Playback(
        "trial",
        chain(
            [samples[round(share * len(samples) / block_samples) * block_samples :]],
            repeat(samples),
        ),
        rate_hz,
        block_samples,
    )


def run_trial(
    config: Config, make_source: Callable[[float], Source], n_streams: int, seconds: float
) -> Trial:
    """Run copies of config's first source, whose blocks fall due at unrelated moments."""
    blocks_ms: list[float] = []
    events_ms, arrivals, rng = [], {}, np.random.default_rng(0)
    sources = {
        str(n): _Timed(make_source(rng.random()), rng.random() / 5, blocks_ms)
        for n in range(n_streams)
    }
    copies = tuple(replace(config.sources[0], name=name) for name in sources)
    config = replace(config, sources=copies, publish="tcp://127.0.0.1:*")

    class Stopwatch(Outputs):
        def send(self, message: Message, clip: Clip | None = None) -> None:
            if isinstance(message, Event):
                arrivals[message.id, message.phase] = sources[message.source].arrived
            super().send(message, clip)

    with (
        closing(Stopwatch(config)) as outputs,
        subscribe(outputs.publisher.endpoint, timeout_s=0.1) as events,
    ):
        daemon = Daemon(config, outputs, opener=lambda settings, *_: sources[settings.name or ""])
        thread = threading.Thread(target=daemon.run)
        thread.start()
        try:
            time.sleep(_SETTLE_S + n_streams / 500)
            began, cpu_before, n_early = time.monotonic(), time.process_time(), len(blocks_ms)
            while (now := time.monotonic()) < began + seconds:
                if isinstance(event := next(events, None), Event):
                    arrived = arrivals[event.id, event.phase]
                    events_ms += [1000 * (time.monotonic() - arrived)] * (arrived > began)
            cpu_share, timed_ms = (
                (time.process_time() - cpu_before) / (now - began),
                blocks_ms[n_early:],
            )
        finally:
            daemon.stop()
            thread.join()
    dropped_s = sum(status.dropped_seconds for status in outputs.statuses.values())
    return Trial(timed_ms, events_ms, cpu_share, dropped_s)
