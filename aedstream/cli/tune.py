import io
import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import AedstreamError
from ..labels import writers
from ..labels.spans import Span
from ..safe_files import write_file
from ..sinks.terminal import printable
from ..text_tables import print_table
from ..training.home.tune import DEFAULT_FALSE_ALARMS_PER_DAY
from . import options
from .listening import Failures, as_amount, as_clock, progress_bar

if TYPE_CHECKING:
    from ..training.home.tune.outcome import Change, LabelOutcome, Outcome
    from ..training.home.tune.tally import Silenced

log = logging.getLogger(__name__)
_DAY_S = 24 * 3600
# As many as someone will go and listen to.
_MAX_SHOWN = 20


@click.command("tune")
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--output", required=True, type=options.FILE, help="The .aed file to write.")
@options.model
@click.option(
    "--false-alarms-per-day",
    "wanted_per_day",
    type=options.Finite(0, _DAY_S, min_open=True),
    default=DEFAULT_FALSE_ALARMS_PER_DAY,
    metavar="N",
    help="Of all labels together.",
)
@click.option("--labels", metavar="A,B", help="Tune and count only these labels.")
@click.option(
    "--silenced", "silenced_file", type=options.FILE, help="List all silenced events here, as TSV."
)
@click.option("--label-column", metavar="NAME", help="In tables with a header.")
def command(
    data: tuple[Path, ...],
    output: Path,
    model: Path | None,
    wanted_per_day: float,
    labels: str | None,
    silenced_file: Path | None,
    label_column: str | None,
) -> None:
    """Set a model's thresholds for one room, from DATA: hours of its ordinary audio.

    DATA may also have label files, folders of examples, and a store with corrections.
    """
    options.check_writable(output.parent)
    if silenced_file:
        options.check_writable(silenced_file.parent)
        if silenced_file.exists():  # the user may have made a label file of it since
            raise AedstreamError(f"{silenced_file} exists; give --silenced a new name")
    if output.resolve() in (path.resolve() for path in data):
        raise AedstreamError(f"{output} is part of the data; choose another --output")

    from ..model.file import load_model, save_model
    from ..training.home.tune.candidates import Candidates, is_tuned_copy
    from ..training.home.tune.outcome import tune
    from ..training.home.tune.recordings import read_recordings
    from ..training.home.tune.tally import Tally

    chosen_labels = None if labels is None else options.split_at_commas(labels)
    candidates = Candidates(load_model(model), chosen_labels)
    is_in_place = model is not None and model.resolve() == output.resolve()
    if (
        output.exists()
        and not is_in_place
        and not is_tuned_copy(load_model(output), candidates.model)
    ):
        raise AedstreamError(
            f"{output} is another model, and would be lost; "
            "tune that one with --model, or choose another --output"
        )
    recordings = read_recordings(data, candidates.model.all_labels, label_column)
    tally = Tally(candidates)
    failures = Failures()
    with progress_bar() as progress:
        for recording in recordings:
            try:
                tally.add(recording, progress.update)
            except AedstreamError as error:
                failures.report(error)
    if not tally.days:
        failures.exit_if_any()

    outcome = tune(candidates, tally, wanted_per_day)
    try:
        save_model(outcome.model, output)
        if silenced_file:
            _write_silenced(outcome.silenced, silenced_file)
    except OSError as error:
        raise AedstreamError(f"{error.filename or output}: {error.strerror}") from None
    _print_labels(outcome.labels)
    _print_silenced(outcome.silenced)
    print()
    for line in _conclusions(outcome):
        print(printable(line))
    log.info("wrote %s; try `aedstream listen --model %s`", output, output)
    failures.exit_if_any()


def _write_silenced(silenced: "Sequence[Silenced]", path: Path) -> None:
    spans_by_file: dict[str, list[Span]] = defaultdict(list)
    for event in silenced:
        spans_by_file[str(Path(event.path).absolute())].append(event.span)
    text = io.StringIO()
    writers.write_tsv_header(text)
    for file, spans in spans_by_file.items():
        writers.write_tsv(text, file, sorted(spans, key=lambda span: span.onset_s))
    write_file(path, text.getvalue().encode(errors="backslashreplace"))


def _as_change(change: "Change", number_format: str = "d") -> str:
    return f"{change.before:{number_format}} -> {change.after:{number_format}}"


def _threshold_cell(label: "LabelOutcome") -> str:
    if label.is_off:
        return "off"
    return _as_change(label.threshold, ".3f") if label.threshold else "kept"


def _recall_cell(label: "LabelOutcome") -> str:
    if label.is_off:
        return "none"
    if label.n_true:
        return f"{_as_change(label.n_found)} of {label.n_true}"
    change = round(label.usual_recall_ratio - 1, 2)
    return f"about {change:+.0%}" if change else "the same"


def _print_labels(labels: "Sequence[LabelOutcome]") -> None:
    has_mistakes = any(label.n_mistakes for label in labels)
    headings = ["label", "threshold", "false alarms", "recall"]
    if has_mistakes:
        headings.append("corrections still raised")
    rows = []
    for label in labels:
        row = [label.label, _threshold_cell(label), _as_change(label.n_false), _recall_cell(label)]
        if has_mistakes:
            repeated = f"{_as_change(label.n_repeated)} of {label.n_mistakes}"
            row.append(repeated if label.n_mistakes else "-")
        rows.append(row)
    print_table(headings, rows)


def _most_telling(silenced: "Sequence[Silenced]") -> "list[Silenced]":
    """Labels take turns. Each gives its true events first, and then its surest."""
    by_label: dict[str, list[Silenced]] = defaultdict(list)
    for event in sorted(silenced, key=lambda x: (x.is_labelled, x.span.confidence), reverse=True):
        by_label[event.span.label].append(event)
    in_turns = chain.from_iterable(zip_longest(*by_label.values()))
    return [event for event in in_turns if event][:_MAX_SHOWN]


def _print_silenced(silenced: "Sequence[Silenced]") -> None:
    if not silenced:
        print("\nIt silences no event in the ordinary audio.")
        return
    shown = sorted(_most_telling(silenced), key=lambda event: (event.path, event.span.onset_s))
    print(f"\nEvents silenced: {len(silenced)}. If any is true, label it and tune again.")
    rows = []
    for path, span, is_labelled in shown:
        label = f"{span.label} (labelled true)" if is_labelled else span.label
        rows.append([as_clock(span.onset_s), label, f"{span.confidence:.2f}", path])
    print_table(["time", "label", "confidence", "file"], rows, "><><")
    if len(shown) < len(silenced):
        print(f"and {len(silenced) - len(shown)} more, which --silenced FILE lists")


def _conclusions(outcome: "Outcome") -> list[str]:
    from ..training.home.tune.outcome import CONFIDENCE

    wanted_per_day = outcome.wanted_per_day
    amount = as_amount(outcome.days * _DAY_S)
    before, after = (count / outcome.days for count in outcome.n_false)
    lines = [
        f"False alarms a day in this audio: {before:.0f} -> {after:.0f}, "
        f"with {wanted_per_day:g} wanted.",
        f"With {outcome.n_false.after} in {amount}, the room's true rate may be as high as "
        f"{outcome.most_per_day:.0f} a day ({CONFIDENCE:.0%} bound), or higher on other days.",
    ]
    if outcome.days < outcome.needed_days:
        needed = as_amount(outcome.needed_days * _DAY_S)
        lines.append(f"Showing {wanted_per_day:g} a day takes at least {needed}; record more.")
    turned_off = ", ".join(outcome.turned_off)
    if turned_off:
        lines.append(
            f"Turned off, because no threshold stops them here: {turned_off}. "
            "If they were true, label a few and tune again."
        )
    if not outcome.is_met:
        kept = ", ".join(outcome.raised_and_kept)
        stubborn = ", ".join(outcome.raised_though_tuned)
        lines.append("The wanted rate is not met.")
        if kept:
            lines.append(f"Warnings, patterns and templates are never made less sensitive: {kept}.")
        if stubborn:
            lines.append(
                f"Still raised: {stubborn}. Label those that are true, "
                "or teach the mistakes in not_LABEL folders."
            )
    if any(label.threshold and not label.n_true for label in outcome.labels):
        lines.append(
            'Recall marked "about" is that of a typical built-in label, and yours may differ by '
            "much. Add examples to measure it."
        )
    return lines
