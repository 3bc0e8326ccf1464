"""Whether `aedstream discover` gives each of a home's 15 unknown sounds a group of its own."""

import argparse
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from aedstream.labels.label_files import read_table
from aedstream.labels.spans import Span
from aedstream.text_tables import print_markdown
from train.corpus import UNTAUGHT, Clip, read_clips, split

from .home_sounds import SYNTHESISERS
from .homes import Home, Take, cut_take

_N_KINDS = 15
_N_OF_EACH = 20
# Between the kinds come phrases of speech, sounds that the model names, and sounds heard only once.
_N_OTHERS = {"speech": 40, "cough": 15, "dog_bark": 15, "object": 30}
_GAP_S = (1.0, 3.0)
_SNR_DB = (10, 30)
_LEAST_PURITY = 0.9
# A group of two would be pure by luck, so one counts only if it has this many of the kind.
_LEAST_FOUND = 5
# The constants were chosen on seeds from 100 up.
_SEEDS = range(5)
# Of these, only the held-out recordings are used.
_HELD_OUT_KINDS = (
    "brushing_teeth",
    "car_horn",
    "clock_tick",
    "door",
    "door_wood_creaks",
    "drawer",
    "keys",
    "pouring_water",
    "rooster",
    "vacuum_cleaner",
)


class Result(NamedTuple):
    """coverage is the share of a found kind's occurrences that its best group holds."""

    n_found: int
    n_groups: int
    coverage: float
    n_speech: int


def _draw_clips(rng: np.random.Generator, clips: Sequence[Clip], label: str, n: int) -> list[Clip]:
    of_label = [clip for clip in clips if clip.label == label]
    return [of_label[i] for i in rng.choice(len(of_label), n, replace=n > len(of_label))]


def _one_source(rng: np.random.Generator, clips: Sequence[Clip], label: str) -> list[Take]:
    """One crow or one saw: different stretches of one recording."""
    (first,) = _draw_clips(rng, clips, label, 1)
    same_source = [clip for clip in clips if clip.group == first.group]
    return [cut_take(rng, clip) for clip in _draw_clips(rng, same_source, label, _N_OF_EACH)]


def _synthesised(rng: np.random.Generator) -> list[Take]:
    takes = []
    for number, synthesiser in enumerate(SYNTHESISERS):
        thing = synthesiser(rng)
        takes += [Take(f"{synthesiser.__name__}_{number}", thing()) for _ in range(_N_OF_EACH)]
    return takes


def untaught_and_synthesised(rng: np.random.Generator, clips: Sequence[Clip]) -> list[Take]:
    takes = _synthesised(rng)
    for label in UNTAUGHT:
        takes += _one_source(rng, clips, label)
    return takes


def all_recorded(rng: np.random.Generator, clips: Sequence[Clip]) -> list[Take]:
    takes = []
    for label in (*UNTAUGHT, *_HELD_OUT_KINDS):
        takes += _one_source(rng, clips, label)
    return takes


def many_sources(rng: np.random.Generator, clips: Sequence[Clip]) -> list[Take]:
    """As the first, but every crow or saw is from another clip."""
    takes = _synthesised(rng)
    for label in UNTAUGHT:
        takes += [cut_take(rng, clip) for clip in _draw_clips(rng, clips, label, _N_OF_EACH)]
    return takes


HOMES = {
    "5 untaught and 10 synthesised": untaught_and_synthesised,
    "The same, each untaught one from 20 clips": many_sources,
    "5 untaught and 10 held-out recordings": all_recorded,
}


def record_home(clips: Sequence[Clip], home: str, seed: int, path: Path) -> list[Span]:
    rng = np.random.default_rng(seed)
    takes = HOMES[home](rng, clips)
    for label, count in _N_OTHERS.items():
        takes += [cut_take(rng, clip) for clip in _draw_clips(rng, clips, label, count)]
    shuffled = [takes[i] for i in rng.permutation(len(takes))]
    return Home(clips, rng).record(path, shuffled, gap_s=_GAP_S, snr_db=_SNR_DB)


def _most_overlapped(found: Span, truth: Sequence[Span]) -> Span:
    def overlap_s(true: Span) -> float:
        return min(true.offset_s, found.offset_s) - max(true.onset_s, found.onset_s)

    best = max(truth, key=overlap_s)
    return best if overlap_s(best) > 0 else Span(0, 0, "room tone")


def score(truth: Sequence[Span], found: Sequence[Span]) -> Result:
    members: Mapping[str, list[Span]] = defaultdict(list)
    for span in found:
        members[span.label].append(_most_overlapped(span, truth))
    n_in_best_group: Counter[str] = Counter()
    n_speech = 0
    for spans in members.values():
        counts = Counter(span.label for span in spans)
        n_speech += counts["speech"]
        kind, count = counts.most_common(1)[0]
        n_distinct = len({span for span in spans if span.label == kind})
        is_pure = count >= _LEAST_PURITY * len(spans)
        if is_pure and n_distinct >= _LEAST_FOUND and kind not in _N_OTHERS:
            n_in_best_group[kind] = max(n_in_best_group[kind], n_distinct)
    coverage = n_in_best_group.total() / max(1, len(n_in_best_group)) / _N_OF_EACH
    return Result(len(n_in_best_group), len(members), coverage, n_speech)


def run_discover(recording: Path) -> list[Span]:
    table = recording.with_suffix(".tsv")
    command = [sys.executable, "-m", "aedstream", "discover", str(recording), "--format", "tsv"]
    table.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    (spans,) = read_table(table, None).values()
    return list(spans)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv and train/")
    _, held_out = split(read_clips(parser.parse_args().data))
    rows = []
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "home.wav")
        for home in HOMES:
            results = []
            for seed in _SEEDS:
                truth = record_home(held_out, home, seed, path)
                results.append(score(truth, run_discover(path)))
            n_found, n_groups, coverage, n_speech = zip(*results, strict=True)
            counts = [", ".join(map(str, each)) for each in (n_found, n_groups)]
            rows.append([home, *counts, float(np.mean(coverage)), sum(n_speech)])
    headings = ["Kinds", f"With a pure group, of {_N_KINDS}", "Groups", "Share in that group"]
    n_phrases = len(_SEEDS) * _N_OTHERS["speech"]
    print_markdown("discover", [*headings, f"Speech in any group, of {n_phrases}"], rows)


if __name__ == "__main__":
    main()
