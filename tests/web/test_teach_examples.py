"""Names, takes and examples behind the Teach view, and the words that it is given."""

from types import SimpleNamespace

import numpy as np
import pytest

from aedstream import load_model
from aedstream.daemon.audio_history import AudioHistory
from aedstream.errors import AedstreamError
from aedstream.labels.take_quality import find_fault, trim
from aedstream.training.fit.report import FalseAlarms, Interval, LabelReport, advise
from aedstream.web.corrections import Corrections
from aedstream.web.examples import find_example, learnable
from aedstream.web.teach import retrain
from aedstream.web.teach.sound_names import choose_label
from aedstream.web.teach.takes import Takes
from aedstream.web.teach.training_words import Result, explain_failure, explain_result, title_of
from tests.helpers import RATE_HZ, TINY_MODEL, write_audio
from tests.training.clips import recording


@pytest.fixture(scope="module")
def tiny():
    return load_model(TINY_MODEL)


def test_names_that_differ_in_case_or_spacing_are_one_label(tiny, tmp_path):
    for typed in ("Front door", " front_door", "FRONT - door"):
        assert choose_label(typed, [tiny], []) == "front_door"
        assert choose_label(typed, [tiny], ["Front Door"]) == "Front Door"
    assert choose_label("Barking dog", [tiny], ["dog_bark"]) == "dog_bark"
    corrections = Corrections(tmp_path)
    for label in ("Front door", "front_door"):
        corrections.add_example(label, np.linspace(0, 1, RATE_HZ), RATE_HZ)
    assert corrections.counts() == {"Front door": 2}


@pytest.mark.parametrize(
    "typed", ["Smoke alarm", "sound", "Background", "not sure", "", "*", "a\nb", "a" * 61]
)
def test_a_name_that_cannot_be_taught_is_refused(tiny, typed):
    with pytest.raises(AedstreamError, match="name"):
        choose_label(typed, [tiny], [])


def test_folders_that_would_stop_training_are_left_out():
    useless = ["smoke_alarm", "not_smoke_alarm", "sound", "not_gone"]
    useful = ["Bell", "not_bell", "not_knock", "background"]
    assert learnable(useless + useful, ["knock"], ["smoke_alarm"]) == set(useful)
    assert learnable([*useless, "background"], ["knock"], ["smoke_alarm"]) == set()


def test_a_take_is_judged_and_keeps_a_second_of_room_on_each_side():
    rng = np.random.default_rng(0)
    take = rng.normal(0, 0.001, 10 * RATE_HZ)
    assert find_fault(take, RATE_HZ) == "faint"
    assert find_fault(0 * take, RATE_HZ) == "silent"
    take[4 * RATE_HZ : 6 * RATE_HZ] *= 100
    assert find_fault(take, RATE_HZ) is None
    assert find_fault(10 * take, RATE_HZ) == "clipped"
    np.testing.assert_array_equal(trim(take, RATE_HZ), take[3 * RATE_HZ : 7 * RATE_HZ])


def test_all_of_trainings_advice_has_plain_words():
    rng = np.random.default_rng(0)
    worded = {}
    for _ in range(2000):
        quiet, noisy = rng.random(2)
        interval = Interval(0, int(rng.choice([5, 20])))
        report = LabelReport("bell", 5, rng.integers(1, 7), quiet, interval, (), "", quiet, noisy)
        false_alarms = FalseAlarms(interval, same_sounds=["dog_bark"][: rng.integers(2)])
        advice = advise(report, false_alarms, ["gate"][: rng.integers(2)])
        result = Result(folder="bell", clips=5, before=0, after=4, advice=advice)
        (worded[advice],) = explain_result(result).advice
    assert len(set(worded.values())) == len(worded) == 9


def test_a_result_admits_misses_and_false_alarms():
    result = Result(
        folder="gas_alarm", clips=5, before=0, after=4, expected=0.62, false_alarms_per_hour=(1, 9)
    )
    text = " ".join(explain_result(result).findings)
    for words in ("4 of your 5", "about 6 in 10", "1 to 9 false alarms an hour", "safety"):
        assert words in text
    titles = [title_of(f"not_{label}") for label in ("knock", "alarm", "speech")]
    assert titles == ["Not a knock", "Not an alarm", "Not speech"]


def test_only_audio_inside_corrections_is_found(tmp_path):
    corrections = tmp_path / "corrections"
    (corrections / "gate").mkdir(parents=True)
    inside = write_audio(corrections / "gate" / "a&b #1.wav", np.zeros(100))
    outside = write_audio(tmp_path / "outside.wav", np.zeros(100))
    (corrections / "gate" / "link.wav").symlink_to(outside)
    assert find_example(corrections, "gate", inside.name) == inside
    for folder, name in (
        ("gate", "link.wav"),
        ("gate", "../../outside.wav"),
        ("..", "outside.wav"),
        ("gate", str(outside)),
        ("gate", "\0"),
    ):
        assert find_example(corrections, folder, name) is None


def test_a_failure_names_the_sound_and_no_path(tmp_path):
    corrections = tmp_path / "corrections"
    (corrections / "gate").mkdir(parents=True)
    (corrections / "gate" / "1.wav").write_bytes(b"no audio")

    def explained(base):
        with pytest.raises(AedstreamError) as failure:
            retrain.main(*map(str, (corrections, base, base, tmp_path / "new.aed")))
        return explain_failure(failure.value, corrections)

    assert explained(TINY_MODEL).startswith("An example of “Gate” cannot be read.")
    write_audio(corrections / "gate" / "1.wav", np.zeros(RATE_HZ))
    assert explained(TINY_MODEL).startswith("No sound can be heard in “Gate”.")
    assert explained(tmp_path / "gone.aed") == "Training failed. aedstream's log says why."


def test_a_sound_is_saved_once_and_never_from_a_lost_source(tmp_path):
    history = AudioHistory()
    history.add(0, recording(np.random.default_rng(0), ["rasp"])[0], RATE_HZ)
    listener = SimpleNamespace(
        name="hall",
        state="listening",
        detector=SimpleNamespace(clock_s=history.now_s),
        last=lambda seconds: (history.last(seconds), RATE_HZ),
    )
    corrections = Corrections(tmp_path)
    takes = Takes(corrections)
    takes.save(listener, "rasp", 10)
    with pytest.raises(AedstreamError, match="no new sound"):
        takes.save(listener, "rasp", 10)
    listener.state = "lost"
    with pytest.raises(AedstreamError, match="no audio is coming"):
        takes.save(listener, "saw", 10)
    assert corrections.counts() == {"rasp": 1}
