"""How tune chooses, on made-up counts. tests/cli has the whole command."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from aedstream.detector.options import DetectionOptions
from aedstream.model.decoders import logit
from aedstream.training.home.tune.candidates import OFF, SHIFTS, UNSHIFTED, Candidates
from aedstream.training.home.tune.choice import choose
from aedstream.training.home.tune.outcome import most_events


@pytest.fixture(scope="module")
def candidates(built_in):
    """The built-in model's labels, at thresholds that retraining it will not change."""
    thresholds = (0.9,) * len(built_in.labels)
    decoder = built_in.decoder.replace(thresholds=thresholds, eager_threshold=0.62)
    return Candidates(replace(built_in, decoder=decoder))


def counts(candidates, peaks):
    """peaks gives each label's events, by their highest log-odds over its threshold."""
    labels = candidates.model.all_labels
    n_events = np.zeros((SHIFTS.size + 1, len(labels)), int)
    for label, of_label in peaks.items():
        is_found = np.array(of_label) >= np.r_[SHIFTS, 0][:, None]
        n_events[:, labels.index(label)] = is_found.sum(axis=1)
    return n_events


def tally(candidates, hours, false=None, true=None, mistakes=None):
    n_false, n_found, n_repeated = (counts(candidates, x or {}) for x in (false, true, mistakes))
    return SimpleNamespace(
        days=hours / 24,
        n_false=n_false,
        n_true=n_found[0],
        n_found=n_found,
        n_mistakes=n_repeated[0],
        n_repeated=n_repeated,
    )


def shifts(candidates, per_day, **heard):
    model = candidates.tuned_model(choose(candidates, tally(candidates, **heard), per_day), "")
    moved = logit(model.decoder.thresholds) - logit(candidates.model.decoder.thresholds)
    return dict(zip(model.labels, moved.round(3), strict=True))


@pytest.mark.parametrize("per_day", [24, 100])
def test_as_much_audio_again_has_about_the_wanted_rate(candidates, per_day):
    rng = np.random.default_rng(0)
    classes = np.flatnonzero(candidates.tunable)
    rates = {candidates.model.labels[c]: rng.lognormal(3.5, 1) for c in classes}

    def eight_hours():
        peaks = {x: rng.exponential(1.2, rng.poisson(rate)) - 3 for x, rate in rates.items()}
        return tally(candidates, 8, peaks)

    n_false = []
    for _ in range(20):
        chosen = choose(candidates, eight_hours(), per_day)
        n_false.append(eight_hours().n_false[chosen[classes], classes].sum())
    assert per_day / 2 <= 3 * np.mean(n_false) <= per_day


def test_a_quiet_room_is_more_sensitive_as_far_as_its_audio_shows(candidates):
    minutes = shifts(candidates, 24, hours=1 / 6)
    week = shifts(candidates, 24, hours=168)
    assert week["cough"] < minutes["cough"] <= 0
    assert min(minutes.values()) >= -0.5
    eager = DetectionOptions(sensitivity=0.8).thresholds(candidates.model)
    assert week["cough"] >= logit(eager[0]) - logit(0.9)


def test_only_the_label_with_false_alarms_gets_stricter(candidates):
    moved = shifts(candidates, 24, hours=8, false={"knock": np.linspace(-3, 2, 100)})
    assert moved["knock"] > 1
    assert moved["cough"] < 0


def test_warnings_and_commonplace_labels_stay_as_they_are(candidates):
    kept = ("alarm", "siren", "speech", "music", "beep", "running_water", "footsteps")
    moved = shifts(candidates, 1, hours=8, false=dict.fromkeys(kept, np.linspace(-3, 2, 100)))
    assert {moved[label] for label in kept} == {0}
    assert moved["cough"] <= 0  # nor is any other muted to make up for them


def test_a_taught_warning_is_not_tuned(model):
    taught = replace(model, labels=("Gas alarm", "knock", "low_battery", "charm"))
    assert Candidates(taught).tunable.tolist() == [False, True, False, True]


def test_a_night_of_sure_snores_does_not_mute_snore(candidates):
    assert shifts(candidates, 24, hours=8, false={"snore": np.linspace(1, 12, 300)})["snore"] == 0


def test_a_label_without_false_alarms_is_never_made_stricter(candidates):
    false = {"knock": np.linspace(-3, 3, 30), "sneeze": np.linspace(-3, -0.3, 10)}
    moved = shifts(candidates, 24, hours=0.1, false=false)
    assert moved["sneeze"] <= 0 < moved["knock"]


def test_a_few_labelled_events_are_never_lost(candidates):
    heard = {"false": {"cough": np.linspace(-3, 4, 100)}, "true": {"cough": [0.6, 1.1, 5]}}
    assert shifts(candidates, 1, hours=8, **heard)["cough"] <= 0.5


def test_clatter_that_no_threshold_stops_turns_its_label_off_until_it_is_vouched_for(candidates):
    false = dict.fromkeys(["keyboard", "knock"], np.linspace(1, 12, 300))
    chosen = choose(candidates, tally(candidates, 8, false), 24)
    assert np.array(candidates.model.labels)[chosen == OFF].tolist() == ["keyboard"]
    tuned = candidates.tuned_model(chosen, "")
    assert "keyboard" not in DetectionOptions().chosen_labels(tuned)

    again = Candidates(tuned)
    chosen = choose(again, tally(again, 8, false, true={"keyboard": [8] * 3}), 24)
    assert again.tuned_model(chosen, "").optional_labels == candidates.model.optional_labels


def test_a_taught_sound_that_the_home_makes_is_not_muted(candidates):
    labels = tuple("dryer" if label == "cough" else label for label in candidates.model.labels)
    taught = Candidates(replace(candidates.model, labels=labels))
    heard = {"hours": 8, "false": {"dryer": np.linspace(0, 4, 50)}}
    assert shifts(taught, 24, **heard)["dryer"] == 0
    assert shifts(taught, 24, **heard, mistakes={"dryer": [3]})["dryer"] > 3


def test_labelled_events_are_spared_at_the_cost_of_other_labels(candidates):
    false = dict.fromkeys(["cough", "knock"], np.linspace(-3, 3, 30))
    moved = shifts(candidates, 48, hours=8, false=false, true={"cough": [0.6] * 20})
    assert moved["cough"] <= 0.5 < moved["knock"]


def test_corrections_raise_a_threshold_in_a_quiet_room(candidates):
    assert 1 < shifts(candidates, 24, hours=8, mistakes={"cough": [0.2, 0.6, 1.1]})["cough"] < 2


def test_a_damaged_note_of_the_trained_thresholds_is_passed_over(candidates):
    damaged = Candidates(replace(candidates.model, about={"untuned": "[1, 2"}))
    assert damaged.log_odds[UNSHIFTED] == pytest.approx(logit(0.9))


def test_ten_clean_minutes_allow_430_a_day():
    assert most_events(0) * 24 * 6 == pytest.approx(431, abs=1)
