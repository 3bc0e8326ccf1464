"""discover and tune for the page, without a browser."""

import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from aedstream import Detector, load_model
from aedstream.cli import tune as tune_command
from aedstream.daemon.audio_history import Block
from aedstream.detector.options import DetectionOptions
from aedstream.detector.sensitivity import sensitivities_for, thresholds_at
from aedstream.model.decoders import logistic, logit
from aedstream.sources import synthesis
from aedstream.sources.files import read_audio
from aedstream.training.home.discover.hours import as_ranges, usual_hours
from aedstream.training.home.tune.candidates import OFF, PRESENT, Candidates
from aedstream.training.home.tune.sensitivities import as_sensitivities, within_reach
from aedstream.web.home import saved
from aedstream.web.home.audio_queue import AudioQueue
from aedstream.web.home.groups import Findings, Group, Sound, with_answers_of
from aedstream.web.home.jobs import RefusalError
from aedstream.web.home.proposals import PIECE_HEADER, Task
from aedstream.web.home.tune import listen
from tests.helpers import RATE_HZ, TINY_MODEL, events_in, write_audio
from tests.training.clips import recording

KNOCKS = {"knock": lambda rng: synthesis.knocks(rng, 1)}


def proposal_for(samples, model, store, sensitivity=None, rate_hz=RATE_HZ, labels=None):
    """As the daemon would feed it, in blocks of an awkward size."""
    queue = AudioQueue(wanted_s=3600)
    stream = io.BytesIO()
    for first in range(0, samples.size, 7001):
        queue.put(Block(first / rate_hz, samples[first : first + 7001]), rate_hz)
        stream.writelines(queue.take())
    stream.seek(0)
    task = Task(
        source="hall",
        store=str(store),
        model=str(TINY_MODEL),
        labels=labels or model.all_labels,
        sensitivity=sensitivity or {"*": 0.5},
        merge_gap_s=None,
    )
    return listen(task, stream)


@given(st.floats(-3, 8), st.floats(0, 1))
def test_a_threshold_gives_back_its_sensitivity(built_in, usual_log_odds, sensitivity):
    n_classes = len(built_in.labels)
    spec = built_in.decoder.replace(thresholds=(float(logistic(usual_log_odds)),) * n_classes)
    thresholds = thresholds_at(spec, np.full(n_classes, sensitivity))
    assert sensitivities_for(spec, thresholds) == pytest.approx(sensitivity, abs=1e-3)


@pytest.mark.parametrize("rate_hz", [RATE_HZ, 44100])
def test_a_proposal_gives_the_thresholds_that_the_command_does(model, scene, tmp_path, rate_hz):
    knocks, _ = recording(np.random.default_rng(0), ["knock"] * 6, KNOCKS)
    path = write_audio(tmp_path / "day.wav", np.r_[knocks, scene])
    samples = read_audio(path, rate_hz)
    write_audio(path, samples, rate_hz, "pcm_f32le")
    arguments = [path, "--model", TINY_MODEL, "-o", tmp_path / "tuned.aed"]
    assert CliRunner().invoke(tune_command.command, list(map(str, arguments))).exit_code == 0

    proposal = proposal_for(samples, model, tmp_path / "store", rate_hz=rate_hz)
    (knock,) = proposal.changes
    sensitivity = {"knock": knock.sensitivity}
    applied = Detector(model, sensitivity=sensitivity).thresholds()
    tuned = load_model(tmp_path / "tuned.aed").decoder.thresholds
    assert logit(applied) == pytest.approx(logit(tuned), abs=1e-3)
    events = events_in(model, samples, sample_rate_hz=rate_hz, sensitivity=sensitivity)
    n_left = sum(event.label == "knock" and event.phase == "end" for event in events)
    assert knock.n_false[0] > knock.n_false[1] == n_left
    assert "siren" in proposal.raised_and_kept


def test_a_choice_out_of_reach_becomes_the_strictest_within_it(built_in):
    candidates = Candidates(built_in)
    strictest = PRESENT - 1 - candidates.is_allowed[::-1].argmax(axis=0)
    strictest[built_in.labels.index("keyboard")] = OFF
    chosen = within_reach(candidates, strictest)
    sensitivities = as_sensitivities(candidates, chosen)
    assert not {"keyboard", "alarm", "siren", "speech"} & sensitivities.keys()
    applied = logit(DetectionOptions(sensitivity=sensitivities).thresholds(built_in))
    at_zero = logit(DetectionOptions(sensitivity=0).thresholds(built_in))
    for index in map(built_in.labels.index, sensitivities):
        assert applied[index] == pytest.approx(candidates.log_odds[chosen[index], index], abs=1e-3)
        assert at_zero[index] - applied[index] < 0.25


def test_a_label_that_was_made_eager_and_made_no_mistake_stays_so(model, tmp_path):
    tone = 0.002 * synthesis.coloured_noise(np.random.default_rng(0), 10 * RATE_HZ, 1)
    knocks, _ = recording(np.random.default_rng(0), ["knock"] * 3, KNOCKS)
    (stricter,) = proposal_for(knocks, model, tmp_path, {"knock": 0.8}).changes
    assert stricter.sensitivity < 0.8
    assert proposal_for(tone, model, tmp_path, {"knock": 0.8}).changes == []


def test_silence_and_a_source_of_warnings_alone_are_refused(model, tmp_path):
    with pytest.raises(RefusalError, match="Nothing was heard"):
        proposal_for(np.zeros(RATE_HZ, np.float32), model, tmp_path)
    with pytest.raises(RefusalError, match="nothing that can be tuned"):
        proposal_for(np.zeros(0), model, tmp_path, labels=("siren",))


def test_audio_that_is_not_taken_is_dropped_and_leaves_a_gap():
    queue = AudioQueue(wanted_s=24 * 3600)
    second = np.ones(RATE_HZ, np.float32)
    for start_s in range(3600):
        queue.put(Block(start_s, second), RATE_HZ)
    (waiting,) = queue.take()
    assert len(waiting) < 17e6
    assert PIECE_HEADER.unpack_from(waiting)[2] == 4 * RATE_HZ * queue.heard_s
    queue.put(Block(3600, second), RATE_HZ)
    (later,) = queue.take()
    assert PIECE_HEADER.unpack_from(later)[0] != PIECE_HEADER.unpack_from(waiting)[0]


def test_hours_follow_the_clock_across_daylight_saving():
    before = datetime(2027, 3, 27, 22, 30, tzinfo=UTC).timestamp()
    after = datetime(2027, 3, 28, 21, 30, tzinfo=UTC).timestamp()
    assert as_ranges(usual_hours([before, after], ZoneInfo("Europe/Paris"))) == [(23, 24)]
    assert as_ranges(usual_hours([before, after], ZoneInfo("Asia/Kolkata"))) == [(3, 5)]


def group_of(name, numbers, **answer):
    sounds = [Sound(number, "9f2c", number, 2.0, 3.0) for number in numbers]
    return Group(id=name, heard_as=None, sounds=sounds, typical=sounds[:2], **answer)


def test_answers_follow_a_group_that_grows_or_splits_but_not_one_stray_sound():
    fridge = group_of("fridge", range(10), is_ignored=True)
    bell = group_of("bell", range(20, 24), label="bell", examples=["9f2c-20.wav"])
    open_one = group_of("open", range(30, 34))
    found = [
        group_of("a", [0, 1, 2, 3, 4, 10]),
        group_of("b", [5, 6, 7, 8, 11]),
        group_of("new", [9, 40, 41, 42, 43]),
        group_of("c", range(30, 39)),
    ]
    merged = with_answers_of([fridge, bell, open_one], found)
    assert [(group.id, len(group.sounds)) for group in merged] == [
        ("new", 5),
        ("open", 9),
        ("fridge", 12),
        ("bell", 4),
    ]
    assert merged[2:] == [structs.replace(fridge, sounds=merged[2].sounds), bell]


@pytest.mark.parametrize("content", [b"{", b'{"version": 2}'])
def test_a_file_that_cannot_be_read_is_set_aside(tmp_path, content):
    (tmp_path / "groups.json").write_bytes(content)
    assert saved.load(tmp_path / "groups.json", Findings).groups == []
    assert (tmp_path / "groups.unreadable").read_bytes() == content
