"""The templates stage, with templates of synthetic chimes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from aedstream import AedstreamError, Detector, load_model
from aedstream.detector.builder import build
from aedstream.detector.detector import finished
from aedstream.detector.pipeline import Pipeline
from aedstream.detector.templates import fine_spectrum
from aedstream.detector.templates.matching import scores_in
from aedstream.detector.templates.peaks import draw, peaks_in
from aedstream.model.file import save_model
from aedstream.model.templates import MAX_SHIFT, N_COLUMNS, band_at
from aedstream.sources import synthesis
from aedstream.training.teach.merge import add_templates
from tests.detector.test_take_over import relay
from tests.helpers import RATE_HZ, TINY_MODEL, essence, events_in
from tests.tunes import DING_DONG, QUARTERS, in_a_room, played, template_of, tune, under_voices

BELL = tune(DING_DONG)
BELL_S = BELL.size / RATE_HZ
CLOCK = tune(QUARTERS)
LABELS = ["bell", "clock"]


@pytest.fixture(scope="module")
def taught(model):
    return add_templates(model, [template_of(BELL, "bell"), template_of(CLOCK, "clock")])


@pytest.fixture(scope="module")
def both():
    return played(np.random.default_rng(1), BELL, CLOCK, BELL, pause_s=2.513)


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def found(model, samples, **options):
    return finished(events_in(model, samples, labels=LABELS, **options))


def test_the_fine_spectrum_agrees_with_numpy(rng):
    samples = rng.normal(size=1024).astype(np.float32)
    power = np.empty(fine_spectrum.N_BINS, np.float32)
    fine_spectrum.bin_power(fine_spectrum.square_plan(), samples, power)
    expected = np.abs(np.fft.rfft(samples * np.hamming(1024))[:-1]) ** 2
    np.testing.assert_allclose(power, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("pitch_hz", [247.0, 1234.5, 7250.0])
def test_a_tone_is_one_peak_at_its_pitch_which_rises_only_as_it_begins(rng, pitch_hz):
    wave = 0.1 * np.sin(2 * np.pi * pitch_hz * synthesis.seconds(1))
    peaks, counts = peaks_in(played(rng, wave))
    strongest = [max(peaks[step, : counts[step]], key=lambda p: p["level_db"]) for step in (26, 40)]
    assert [peak["band"] for peak in strongest] == pytest.approx([band_at(pitch_hz)] * 2, abs=0.25)
    assert strongest[0]["rise_db"] > 30
    assert abs(strongest[1]["rise_db"]) < 0.5


def test_scores_agree_with_trying_every_candidate_in_full(rng):
    template = template_of(CLOCK, "clock")
    peaks, counts = peaks_in(under_voices(rng, played(rng, CLOCK), CLOCK))
    peak_map = np.zeros((len(counts) + 50, N_COLUMNS), np.float32)
    for step, count in enumerate(counts):
        draw(peaks[step, :count], peak_map[step])
    parts = template.parts
    shifts = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)[:, None]
    expected = np.zeros(len(peak_map))
    for first in range(len(counts)):
        values = peak_map[first + template.cells["step"], template.cells["column"] + shifts]
        starts = np.cumsum(parts["n_cells"]) - parts["n_cells"]
        coverage = np.add.reduceat(values * template.cells["weight"], starts, axis=1).clip(0, 1)
        means = np.cumsum(parts["weight"]) / np.cumsum(parts["weight"] / (coverage + 0.2), axis=1)
        is_heard = coverage[means.argmax(axis=0), np.arange(parts.size)] >= 0.2
        scores = is_heard * parts["trust"] * (means.max(axis=0) - 0.2)
        np.maximum.at(expected, first + parts["last_step"], scores)
    expected = np.where(expected >= 0.25, expected, 0)[: len(counts)]
    assert np.count_nonzero(expected) > 5
    np.testing.assert_allclose(
        scores_in([template], peaks, counts, 0.25)[:, 0], expected, atol=1e-4
    )


def test_each_playing_is_one_event_with_its_times_and_an_early_start(taught, both):
    events = events_in(taught, both, labels=LABELS)
    clock_s = CLOCK.size / RATE_HZ
    onsets_s = np.cumsum([1, BELL_S + 2.513, clock_s + 2.513])
    ends = finished(events)
    assert [end.label for end in ends] == ["bell", "clock", "bell"]
    assert [end.onset for end in ends] == pytest.approx(onsets_s, abs=0.03)
    offsets_s = onsets_s + np.array([BELL_S, clock_s, BELL_S])
    assert [end.offset for end in ends] == pytest.approx(offsets_s, abs=0.08)
    assert all(event.decided - event.onset < 1 for event in events if event.phase == "start")
    assert all(end.decided - end.offset < 1 and end.confidence > 0.9 for end in ends)


@pytest.mark.parametrize("speed", [0.98, 1, 1.02])
def test_it_is_found_out_of_tune_in_other_rooms_under_voices(taught, rng, speed):
    for _ in range(3):
        wave = in_a_room(rng, signal.resample_poly(BELL, 100, round(100 * speed)))
        (end,) = found(taught, under_voices(rng, played(rng, wave), wave))
        assert (end.label, end.onset) == ("bell", pytest.approx(1, abs=0.1))


def test_a_tune_that_is_cut_short_ends_where_it_stops(taught, rng):
    (end,) = found(taught, played(rng, CLOCK[: round(2.6 * RATE_HZ)], pause_s=5))
    assert (end.label, end.offset) == ("clock", pytest.approx(3.6, abs=0.1))
    assert end.decided < 5


@pytest.mark.parametrize("pitches_hz", [(698, 554), (523, 659), (659, 587), (784, 523), (659,)])
def test_a_chime_that_differs_in_one_note_or_by_a_semitone_is_not_found(taught, rng, pitches_hz):
    assert found(taught, played(rng, in_a_room(rng, tune(pitches_hz)))) == []


def test_an_alarm_that_outlasts_its_recording_is_one_event(model, rng):
    def alarm(duration_s):
        rhythm = {"on_s": 0.1, "off_s": 0.1, "count": 4, "pause_s": 0.6, "duration_s": duration_s}
        return 0.1 * synthesis.beeps(np.random.default_rng(0), 2048, **rhythm)

    with_alarm = add_templates(model, [template_of(alarm(3.5), "timer")])
    wave = alarm(20)
    (end,) = finished(events_in(with_alarm, played(rng, wave), labels=["timer"]))
    last_s = 1 + np.flatnonzero(np.abs(wave) > 0.01)[-1] / RATE_HZ
    assert (end.onset, end.offset) == pytest.approx((1, last_s), abs=0.15)


@pytest.mark.parametrize("block_samples", [1, 640, 1001, 50_000])
def test_events_do_not_depend_on_how_input_is_cut(taught, both, block_samples):
    detector = Detector(taught)
    cuts = np.arange(RATE_HZ, both.size, block_samples)[:2000]
    events = [event for block in np.split(both, cuts) for event in detector.push(block)]
    assert essence(events + detector.flush()) == essence(events_in(taught, both))


def test_streams_in_a_batch_decide_as_they_do_alone(taught, both):
    streams = np.stack([both, np.zeros_like(both), np.roll(both, 30_000)])
    batch = Pipeline(taught, n_streams=3)
    decisions = np.concatenate([batch.push(streams), batch.flush()]).tolist()
    for stream, samples in enumerate(streams):
        alone = Pipeline(taught)
        expected = np.concatenate([alone.push(samples[None]), alone.flush()]).tolist()
        assert [row[1:] for row in decisions if row[0] == stream] == [row[1:] for row in expected]
    assert {row[0] for row in decisions} == {0, 2}


def test_the_stage_sleeps_through_room_tone(taught, rng):
    chain = build(taught)
    chain.push(played(rng, BELL, pause_s=7)[None, : 9 * RATE_HZ])
    state = chain.stages["templates"].state
    peak_map = state.matching.peak_map.copy()
    chain.push(played(rng)[None])
    np.testing.assert_array_equal(state.matching.peak_map, peak_map)


def test_other_labels_are_unchanged_and_labels_can_be_left_out(model, taught, scene, both):
    assert essence(events_in(taught, scene)) == essence(events_in(model, scene))
    assert {event.label for event in events_in(taught, both, labels=["clock"])} == {"clock"}


def test_sensitivity_moves_a_template_even_while_it_listens(taught, rng):
    samples = played(rng, BELL)
    bell = taught.templates[0]
    score = scores_in([bell], *peaks_in(samples), 0.1).max()
    deaf = replace(taught, templates=(bell.with_threshold(1.15 * score),))
    assert found(deaf, samples) == []
    detector = Detector(deaf, labels=LABELS)
    detector.set_sensitivity({"bell": 0.9})
    assert [end.label for end in finished(detector.push(samples))] == ["bell"]

    near_miss = played(rng, tune((523, 523)))
    keen = replace(taught, templates=(bell.with_threshold(0.2),))
    assert len(found(keen, near_miss)) == 1
    assert found(keen, near_miss, sensitivity=0) == []
    assert len(found(taught, samples, sensitivity=0)) == 1


def test_the_merge_gap_joins_two_rings(taught, rng):
    samples = played(rng, BELL, BELL, pause_s=1.5)
    first, second = found(taught, samples)
    (joined,) = found(taught, samples, merge_gap_s={"bell": 2})
    assert (joined.onset, joined.offset) == (first.onset, second.offset)


def test_no_event_changes_when_a_detector_takes_over_with_more_templates(taught, both):
    more = add_templates(
        replace(taught, templates=taught.templates[::-1]), [template_of(tune((1500, 1900)), "lift")]
    )
    makers = [lambda m=m, **options: Detector(m, labels=LABELS, **options) for m in (taught, more)]
    assert essence(relay(both, RATE_HZ, 0.73, makers)) == essence(
        events_in(taught, both, labels=LABELS)
    )


def test_an_event_whose_template_is_gone_ends_as_shutdown_and_time_is_kept(model, taught, both):
    makers = [lambda m=m, **options: Detector(m, **options) for m in (taught, model, taught)]
    events = relay(both[: 13 * RATE_HZ], RATE_HZ, 2.1, makers)
    first, second = (end for end in finished(events) if end.label in LABELS)
    assert (first.label, first.reason) == ("bell", "shutdown")
    assert (second.label, second.onset) == ("clock", pytest.approx(1 + BELL_S + 2.513, abs=0.03))


def test_a_saved_model_gives_the_same_events(taught, both, tmp_path):
    save_model(taught, tmp_path / "a.aed")
    assert essence(events_in(tmp_path / "a.aed", both)) == essence(events_in(taught, both))


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("cells", "column", N_COLUMNS - 1),
        ("cells", "step", 49),
        ("cells", "weight", np.nan),
        ("parts", "n_cells", 10_000),
        ("parts", "last_step", -1),
        ("parts", "weight", 0),
        ("parts", "trust", np.inf),
        ("outline", "column", 0),
    ],
)
def test_a_damaged_template_is_refused_as_it_loads(model, tmp_path, name, field, value):
    damaged = add_templates(model, [template_of(BELL, "bell")])
    damaged.templates[0].arrays()[name][field][0] = value
    save_model(damaged, tmp_path / "a.aed")
    with pytest.raises(AedstreamError, match=r"damaged.*template"):
        load_model(tmp_path / "a.aed")


def test_a_template_needs_a_class_and_the_default_steps(model, taught):
    with pytest.raises(ValueError, match="template's label"):
        replace(model, templates=taught.templates)
    with pytest.raises(ValueError, match="drop the templates"):
        replace(load_model(TINY_MODEL.with_stem("yu")), templates=taught.templates)
