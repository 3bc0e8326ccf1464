"""How training chooses between templates and forests, and what it makes of the choice."""

import json
import logging

import numpy as np
import pytest
from scipy import signal

from aedstream import AedstreamError, load_model
from aedstream.detector.detector import finished
from aedstream.labels.dataset import read_dataset
from aedstream.model.file import save_model
from aedstream.sources import synthesis
from aedstream.store.models import taught_labels
from aedstream.training.data import synthetic
from aedstream.training.data.audio import gather
from aedstream.training.presets import train
from aedstream.training.settings import Teach
from aedstream.training.teach.merge import merge
from aedstream.training.templates.fixed_sounds import learn_fixed_sounds
from aedstream.web.teach import retrain
from tests.helpers import RATE_HZ, essence, events_in, run, write_audio
from tests.training.clips import rasp
from tests.tunes import DING_DONG, in_a_room, played, tune

FRONT = tune(DING_DONG)
BACK = tune((1047, 1319, 1568))
OTHERS = [tune((pitch_hz, 1.5 * pitch_hz)) for pitch_hz in (440, 587, 784, 932)]
TIMER = 0.1 * synthesis.beeps(
    np.random.default_rng(0), 4096, on_s=0.06, off_s=0.06, count=4, pause_s=0.5, duration_s=3
)
# It glides as a voice does, but always in the same way.
WHOOP = 0.1 * synthesis.tone(np.geomspace(600, 900, 3 * RATE_HZ // 2), np.ones(3))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def write_folders(root, rng, **waves_by_folder):
    """Each wave is recorded in a room of its own."""
    for folder, waves in waves_by_folder.items():
        (root / folder).mkdir(parents=True)
        for number, wave in enumerate(waves):
            write_audio(root / folder / f"{number}.wav", played(rng, in_a_room(rng, wave)))
    return root


def teach(root, rng, base=None, **waves_by_folder):
    return train(
        read_dataset(write_folders(root, rng, **waves_by_folder)), Teach(), root, base=base
    )


def heard(model, rng, *waves, label="bell"):
    events = events_in(model, played(rng, *waves), labels=[label])
    return len(finished(events))


def test_one_recording_teaches_a_doorbell_and_the_commands_say_how(tmp_path, rng, scene):
    data = write_folders(tmp_path / "data", rng, bell=[FRONT])
    result = run("train", data, "-o", tmp_path / "a.aed")
    assert "bell gets a template: its sound has the steady tones" in result.stderr
    assert "provisional" in result.stdout
    assert "templates bell 0.370" in run("info", tmp_path / "a.aed").stdout
    model = load_model(tmp_path / "a.aed")
    assert model.all_labels == model.template_labels == ("bell",)
    assert heard(model, rng, in_a_room(rng, FRONT), *OTHERS, BACK, scene) == 1


@pytest.mark.parametrize(
    ("waves", "method", "recall"),
    [
        ([FRONT] * 3, "a template", 1),
        ([FRONT, BACK], "a template", None),
        ([FRONT, FRONT, FRONT, BACK], "a template", None),
        ([FRONT, FRONT, *OTHERS[:3]], "a template and forests", None),
        ([TIMER], "a template", None),
        ([WHOOP], "a template and forests", None),
        ([WHOOP] * 3, "a template", 1),
        ([synthetic.voice(np.random.default_rng(seed)) for seed in range(4)], "forests", None),
        ([synthesis.knocks(np.random.default_rng(0), 4)], "forests", None),
        ([rasp(np.random.default_rng(0))] * 3, "forests", None),
    ],
    ids=[
        "same",
        "two",
        "one new",
        "many",
        "beeps",
        "a glide",
        "same glide",
        "voices",
        "knocks",
        "noise",
    ],
)
def test_the_examples_decide_the_method(built_in, tmp_path, rng, waves, method, recall):
    audio = gather(read_dataset(write_folders(tmp_path, rng, a=waves)), built_in.features, 0)
    choice = learn_fixed_sounds(audio, known=()).choices["a"]
    assert (choice.method, choice.recall) == (method, recall)


def test_one_label_may_be_two_doors(tmp_path, rng):
    model = teach(tmp_path, rng, bell=[FRONT, BACK]).model
    assert heard(model, rng, BACK, FRONT, *OTHERS) == 2


def test_a_shrill_sound_is_found_through_a_wall_and_at_8_khz(tmp_path, rng):
    time = synthesis.seconds(1.5)
    pitch_hz = np.where(time % 0.5 < 0.25, 1150, 1400)
    wave = 0.1 * synthesis.tone(pitch_hz, np.array([0.03, 0.03, 0, 1, 1]))
    model = teach(tmp_path, rng, bell=[wave]).model
    walled = 20 * signal.sosfilt(signal.butter(2, 500, fs=RATE_HZ, output="sos"), wave)
    assert heard(model, rng, wave, walled) == 2
    camera = signal.resample_poly(played(rng, wave), 1, 2)
    assert len(finished(events_in(model, camera, sample_rate_hz=8000))) == 1


def test_a_hum_and_a_slam_in_the_recording_are_no_part_of_the_sound(tmp_path, rng):
    recording = played(rng, FRONT, 0.2 * synthesis.knocks(rng, 1))
    hum = sum(np.sin(2 * np.pi * f * np.arange(recording.size) / RATE_HZ) for f in (1000, 2400))
    (tmp_path / "bell").mkdir()
    write_audio(tmp_path / "bell" / "a.wav", recording + 0.006 * hum)
    model = train(read_dataset(tmp_path), Teach(), tmp_path).model
    assert model.template_labels == ("bell",)
    pitches_hz = 220 * np.exp(0.0075 * (model.templates[0].cells["column"] % 480))
    assert np.abs(pitches_hz[:, None] / [1000, 2400] - 1).min() > 0.02
    assert heard(model, rng, FRONT) == 1


def test_a_fixed_and_a_varied_label_are_taught_together_and_kept(tmp_path, rng, built_in, caplog):
    caplog.set_level(logging.INFO)
    first = teach(tmp_path / "a", rng, bell=[FRONT], rasp=[rasp(rng) for _ in range(3)])
    assert [report.label for report in first.reports] == ["bell", "rasp"]
    assert "rasp gets forests: its sound has no clear tones" in caplog.messages
    second = teach(tmp_path / "b", rng, base=first.model, back=[BACK]).model
    assert second.template_labels == ("bell", "back")
    samples = played(rng, FRONT, 0.1 * rasp(rng), BACK)
    ends = finished(events_in(second, samples))
    assert [end.label for end in ends] == ["bell", "rasp", "back"]
    beside = finished(events_in(merge(built_in, second), samples, labels=second.labels))
    assert [(end.label, end.onset) for end in beside] == [(end.label, end.onset) for end in ends]


def test_a_template_widens_a_class_but_cannot_be_a_smoke_alarm(built_in, tmp_path, rng, scene):
    model = teach(tmp_path / "a", rng, base=built_in, knock=[BACK]).model
    assert model.all_labels == built_in.all_labels
    assert heard(model, rng, BACK, label="knock") == 1
    assert essence(events_in(model, scene)) == essence(events_in(built_in, scene))
    with pytest.raises(AedstreamError, match="another name"):
        teach(tmp_path / "b", rng, base=built_in, smoke_alarm=[BACK])


def test_a_counter_example_raises_the_threshold_unless_it_is_the_sound_itself(tmp_path, rng):
    bell = FRONT
    # The same notes, without the overtones.
    neighbour = signal.sosfilt(signal.butter(12, 800, fs=RATE_HZ, output="sos"), bell)
    base = teach(tmp_path / "a", rng, bell=[bell]).model
    assert heard(base, rng, neighbour) == 1
    corrected = teach(tmp_path / "b", rng, base=base, not_bell=[neighbour]).model
    assert heard(corrected, rng, neighbour) == 0
    assert heard(corrected, rng, bell) == 1

    spoilt = teach(tmp_path / "c", rng, bell=[bell], background=[bell])
    assert spoilt.reports[0].confused_with == ("background",)
    assert spoilt.model.templates[0].spec.threshold == base.templates[0].spec.threshold


def test_retraining_on_the_page_keeps_templates_and_adds_others(tmp_path, rng, capsys):
    base = teach(tmp_path / "a", rng, bell=[FRONT]).model
    save_model(base, tmp_path / "base.aed")
    corrections = write_folders(tmp_path / "b", rng, bell=[FRONT], lift=[BACK], not_bell=[WHOOP])
    paths = corrections, tmp_path / "base.aed", tmp_path / "base.aed", tmp_path / "new.aed"
    retrain.main(*map(str, paths))
    results = json.loads(capsys.readouterr().out)
    counts = {each["folder"]: (each["before"], each["after"]) for each in results}
    assert counts == {"bell": (1, 1), "lift": (0, 1), "not_bell": (0, 0)}
    retrained = load_model(tmp_path / "new.aed")
    assert retrained.template_labels == ("bell", "lift")
    assert taught_labels(retrained) == ("lift",)
    kept = [each.identity() for each in retrained.templates if each.label == "bell"]
    assert kept == [each.identity() for each in base.templates]
