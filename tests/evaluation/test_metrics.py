import numpy as np
import pytest
import sed_eval

from aedstream.evaluation import matching
from aedstream.evaluation.metrics import Scorer
from aedstream.labels.spans import Span

LABELS = ["a", "b", "c"]


def rows(spans):
    return [
        {"filename": "f", "onset": s.onset_s, "offset": s.offset_s, "event_label": s.label}
        for s in spans
    ]


def crowded_spans(rng):
    """They are on a grid, so that ties and rival matches are common."""
    onsets_s = rng.uniform(0, 15, rng.integers(5, 50)).round(1).tolist()
    return [
        Span(onset_s, round(onset_s + rng.uniform(0.1, 2), 1), str(rng.choice(LABELS)))
        for onset_s in onsets_s
    ]


def spaced_spans(rng):
    onsets_s = np.arange(60) + rng.uniform(0, 0.4, 60)
    return [Span(onset_s, onset_s + 0.5, str(rng.choice(LABELS))) for onset_s in onsets_s]


def results(oracle, label):
    if label:
        return oracle.results_class_wise_metrics()[label]
    return oracle.results_overall_metrics()


@pytest.mark.parametrize("seed", range(8))
def test_scores_agree_with_sed_eval(seed):
    rng = np.random.default_rng(seed)
    scorer = Scorer()
    segments = sed_eval.sound_event.SegmentBasedMetrics(LABELS, time_resolution=1.0)
    events = sed_eval.sound_event.EventBasedMetrics(LABELS, evaluate_offset=False, t_collar=0.2)
    whole = sed_eval.sound_event.EventBasedMetrics(LABELS, evaluate_offset=True, t_collar=0.2)
    for _ in range(3):
        reference = crowded_spans(rng)
        estimate = crowded_spans(rng)
        scorer.add(reference, estimate)
        for oracle in (segments, events, whole):
            oracle.evaluate(rows(reference), rows(estimate))
    ours = scorer.figures()
    for label in [None, *LABELS]:
        figures = ours["labels"][label] if label else ours
        by_segment = results(segments, label)
        by_event = results(events, label)
        by_whole = results(whole, label)
        assert figures["segment_er"] == pytest.approx(by_segment["error_rate"]["error_rate"])
        assert figures["segment_f"] == pytest.approx(by_segment["f_measure"]["f_measure"])
        assert figures["event_f"] == pytest.approx(by_event["f_measure"]["f_measure"])
        assert figures["event_recall"] == pytest.approx(by_event["f_measure"]["recall"])
        assert figures["event_f_with_offsets"] == pytest.approx(by_whole["f_measure"]["f_measure"])


def test_errors_and_delays_are_medians_over_the_events_found():
    scorer = Scorer()
    reference = [Span(second, second + 1, "a") for second in (1, 5, 9, 20)]
    scorer.add(
        reference,
        [
            Span(1.01, 2.1, "a", 1.2, 2.4),
            Span(4.98, 6, "a", 5.3, 6.5),
            Span(9.1, 9.7, "a", 9.9, 10.6),
        ],
    )
    figures = scorer.figures()
    assert [
        figures[f"{name}_ms"]
        for name in ("onset_error", "offset_error", "alert_delay", "end_delay")
    ] == [20, 100, 300, 500]


def test_nothing_to_measure_is_none():
    assert Scorer().figures()["event_f"] is None


def test_the_papers_figures_false_alarms_and_confusions_on_a_worked_example():
    scorer = Scorer()
    reference = [Span(0, 2, "a"), Span(1, 3, "b"), Span(10, 11, "a")]
    scorer.add(reference, [Span(0.5, 2, "a"), Span(2.5, 4, "c"), Span(20, 21, "c")], 1800)
    figures = scorer.figures()
    # Missed: 0 to 0.5, 1 to 2.5, 10 to 11. Substituted: 2.5 to 3. Inserted: 3 to 4, 20 to 21.
    assert figures["aed_er"] == pytest.approx((0.5 + 1.5 + 1 + 0.5 + 1 + 1) / 5)
    assert figures["aed_ac"] == pytest.approx(15 / 50)
    assert figures["false_alarms_per_hour"] == figures["labels"]["c"]["false_alarms_per_hour"] == 4
    assert figures["confusion"] == {"a": {"a": 1, "": 1}, "b": {"c": 1}, "": {"c": 1}}


def test_event_error_rate_agrees_with_sed_eval():
    rng = np.random.default_rng(0)
    reference = spaced_spans(rng)
    estimate = spaced_spans(rng)
    scorer = Scorer()
    oracle = sed_eval.sound_event.EventBasedMetrics(LABELS, evaluate_offset=False)
    scorer.add(reference, estimate)
    oracle.evaluate(rows(reference), rows(estimate))
    expected = oracle.results_overall_metrics()["error_rate"]["error_rate"]
    assert scorer.figures()["event_er"] == pytest.approx(expected)


def test_matching_gives_scipy_the_indices_that_its_older_releases_need(monkeypatch):
    real_matching = matching.maximum_bipartite_matching

    def old_matching(graph, perm_type):
        assert graph.indices.dtype == graph.indptr.dtype == np.int32
        return real_matching(graph, perm_type)

    monkeypatch.setattr(matching, "maximum_bipartite_matching", old_matching)
    span = Span(1, 2, "a")
    assert matching.match([span], [span], 0.2) == [(span, span)]
