import json
import logging
import time
from pathlib import Path
from typing import Any

import click

from ..text_tables import print_table
from . import options

log = logging.getLogger(__name__)
_AUDIO_S, _LIMIT_MS, _MAX_TRIES = 120, 50, 5


@click.command("bench")
@click.option("--input", "file", type=options.FILE, help="Your audio.  [default: the demo's scene]")
@click.option("--seconds", type=options.Finite(0.5, 3600), default=6.0, help="Of each live trial.")
@click.option(
    "--streams",
    type=click.IntRange(1, 2000),
    help="Try this many at once.  [default: search for the most]",
)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
@options.detector
def command(
    file: Path | None, seconds: float, streams: int | None, form: str, **settings: Any
) -> None:
    """Measure what this machine does with a model. Keep the machine otherwise idle."""
    import numpy as np

    from ..backends import choose_backends
    from ..daemon.config import MAX_SOURCES, load_config
    from ..detector.builder import build
    from ..detector.detector import Detector
    from ..detector.options import DetectionOptions
    from ..evaluation.bench import looped, run_trial, time_stages, time_steps
    from ..sources.files import read_blocks
    from ..sources.resample import Resampler
    from ..sources.synthesis import RATE_HZ, demo_scene

    detector = Detector(**settings).warm_up()
    rate_hz, step_samples = detector.sample_rate_hz, detector.model.step_samples
    blocks: list[np.ndarray] = []
    for block in (
        read_blocks(file, rate_hz) if file else [Resampler(RATE_HZ, rate_hz).push(demo_scene()[0])]
    ):
        blocks.append(block)
        if sum(map(len, blocks)) > _AUDIO_S * rate_hz:
            break
    samples = np.resize(np.concatenate(blocks), _AUDIO_S * rate_hz)
    began = time.perf_counter()
    events = detector.push(samples) + detector.flush()
    offline = _AUDIO_S / (time.perf_counter() - began)
    needed_ms = [1000 * (event.decided - event.onset) for event in events if event.phase == "start"]
    busy_us = time_steps(detector, samples[: samples.size // 4])
    chosen = DetectionOptions(detector.labels, settings["sensitivity"], settings["merge_gap_s"])
    backends = choose_backends(settings["compute"], settings["forests"])
    chain = build(detector.model, chosen, backends=backends)
    stages_us = time_stages(chain, samples[: samples.size // 4], step_samples)

    def percentiles(values: list[float]) -> dict[str, float] | None:
        shares = {"p50": 50, "p95": 95, "p99": 99}
        return (
            {k: round(float(np.percentile(values, q)), 2) for k, q in shares.items()}
            if values
            else None
        )

    config = load_config(
        None, settings | {"model": settings["model"] and str(settings["model"].absolute())}
    )
    make_source = looped(samples, rate_hz, step_samples)
    logging.getLogger("aedstream.daemon").setLevel(logging.ERROR)
    alone = run_trial(config, make_source, 1, seconds)
    step_us, held, failed, trials = 1e6 * step_samples / rate_hz, 0, MAX_SOURCES + 1, []
    count = streams or max(1, min(MAX_SOURCES, round(0.5 * step_us / busy_us)))
    for _ in range(1 if streams else _MAX_TRIES):
        log.info("trying %d streams", count)
        trial = run_trial(config, make_source, count, seconds)
        late_ms = round(
            float(np.percentile(trial.blocks_ms + trial.events_ms or [1e3 * seconds], 99)), 1
        )
        trials.append({"streams": count, "p99_ms": late_ms, "cpu_share": round(trial.cpu_share, 3)})
        held, failed = (
            (count, failed) if late_ms < _LIMIT_MS and not trial.dropped_s else (held, count)
        )
        if (count := min((held + failed) // 2, round(1.5 * count) + 1)) == held:
            break
    figures: dict[str, Any] = {
        "evidence_ms": percentiles(needed_ms),
        "block_ms": step_us / 1000,
        "compute_ms": percentiles(alone.blocks_ms),
        "delivery_ms": percentiles(alone.events_ms),
        "step_us": round(busy_us, 1),
        "stage_us": {name: round(value, 1) for name, value in stages_us.items()},
        "times_real_time": round(offline),
        "live_cpu_share": round(alone.cpu_share, 4),
        "streams": held,
        "trials": trials,
    }
    if form == "json":
        print(json.dumps(figures, indent=2))
    else:
        _print(figures)


def _print(figures: dict[str, Any]) -> None:
    delays = {
        "audio that the model needed": figures["evidence_ms"],
        "a block's arrival to its decision": figures["compute_ms"],
        "a block's arrival to a subscriber": figures["delivery_ms"],
    }
    rows = [[name, *(f"{v:g}" for v in own.values())] for name, own in delays.items() if own]
    print_table(["delay, ms", "median", "95%", "99%"], rows)
    print(f"Audio is buffered in blocks of {figures['block_ms']:g} ms.\n")
    print_table(
        ["stage, on its own", "µs a step"], [[k, f"{v:g}"] for k, v in figures["stage_us"].items()]
    )
    print(f"Together, as the daemon runs them, they take {figures['step_us']:g} µs a step.")
    print(f"\nRecordings run at {figures['times_real_time']} times real time on one core.")
    print(
        f"One live stream takes {figures['live_cpu_share']:.1%} of a core, besides its capture.\n"
    )
    rows = [
        [str(t["streams"]), f"{t['p99_ms']:g}", f"{t['cpu_share']:.0%}"] for t in figures["trials"]
    ]
    print_table(["streams", "99% within, ms", "CPU"], rows, ">")
    print(f"This machine held {figures['streams']} live streams within {_LIMIT_MS} ms.")
