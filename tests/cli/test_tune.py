import shutil
from dataclasses import replace

import numpy as np
import pytest

from aedstream import detect, load_model
from aedstream.labels.dataset import Recording, read_dataset
from aedstream.model.decoders import logistic
from aedstream.model.file import save_model
from aedstream.sources import synthesis
from aedstream.training.home.tune.candidates import UNSHIFTED, Candidates
from aedstream.training.home.tune.tally import Tally
from aedstream.training.teach.merge import add_templates
from tests import tunes
from tests.helpers import PROJECT, RATE_HZ, TINY_MODEL, assert_one_line_error, write_audio
from tests.training.clips import recording

# The tiny model is less than certain of a single blow, so a threshold can silence it.
KNOCKS = {"knock": lambda rng: synthesis.knocks(rng, 1)}
# One in the kitchen's minute.
WANTED = "--false-alarms-per-day", 1440


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory, scene):
    """A minute of what the tiny model takes for knocks, and then a siren and a smoke alarm."""
    samples, _ = recording(np.random.default_rng(0), ["knock"] * 15, KNOCKS)
    return write_audio(tmp_path_factory.mktemp("kitchen") / "kitchen.wav", np.r_[samples, scene])


@pytest.fixture
def tune(run_here):
    def run(*arguments, model=TINY_MODEL, output="tuned.aed"):
        return run_here("tune", *arguments, "--model", model, "-o", output)

    return run


def onsets(path, model, label="knock"):
    return [event.onset for event in detect(path, model) if event.label == label]


def row_of(result, label):
    return next(" ".join(x.split()) for x in result.stdout.splitlines() if x.startswith(label))


@pytest.mark.parametrize("candidate", [UNSHIFTED - 8, UNSHIFTED, UNSHIFTED + 5])
def test_the_tally_counts_what_a_detector_finds(model, kitchen, candidate):
    candidates = Candidates(model)
    tally = Tally(candidates)
    tally.add(Recording(kitchen), lambda _: None)
    thresholds = tuple(logistic(candidates.log_odds[candidate]).tolist())
    found = detect(kitchen, replace(model, decoder=model.decoder.replace(thresholds=thresholds)))
    assert found
    for label in candidates.labels:
        n_found = sum(event.label == label for event in found)
        assert tally.n_false[candidate, model.all_labels.index(label)] == n_found


def test_it_gets_stricter_and_lists_what_that_silences(tune, model, kitchen, tmp_path):
    result = tune(kitchen, *WANTED, "--silenced", "silenced.tsv")
    before = onsets(kitchen, model)
    after = onsets(kitchen, "tuned.aed")
    assert len(after) <= 1 < len(before)
    assert f"{len(before)} -> {len(after)} about -" in row_of(result, "knock")
    (listed,) = read_dataset(tmp_path / "silenced.tsv")
    assert [span.onset_s for span in listed.spans] == sorted(set(before) - set(after))
    assert f"0:00:{int(listed.spans[0].onset_s):02}  knock" in result.stdout
    assert onsets(kitchen, "tuned.aed", "siren") == onsets(kitchen, model, "siren") != []
    assert "never made less sensitive" in result.stdout
    assert_one_line_error(tune(kitchen, "--silenced", "silenced.tsv"), "exists")

    # Given back as labels, they are true events, and are kept.
    again = tune(kitchen.parent, "silenced.tsv", "--false-alarms-per-day", 10_000)
    n_true = len(listed.spans)
    assert row_of(again, "knock").endswith(f"{n_true} -> {n_true} of {n_true}")


def test_tuning_a_tuned_model_starts_from_its_trained_thresholds(tune, model, kitchen, tmp_path):
    room_tone = 0.002 * synthesis.coloured_noise(np.random.default_rng(0), 60 * RATE_HZ, 1)
    quiet = write_audio(tmp_path / "quiet.wav", room_tone)
    assert "as high as 4314 a day" in tune(quiet, *WANTED, output="once.aed").stdout
    once = load_model("once.aed").decoder.thresholds
    assert once[1] < model.decoder.thresholds[1]
    tune(kitchen, *WANTED, model="once.aed")
    tune(quiet, *WANTED, model="tuned.aed")
    assert load_model("tuned.aed").decoder.thresholds == pytest.approx(once, abs=1e-5)


def test_a_stores_corrections_and_label_folders_count_as_no_time(tune, kitchen, tmp_path):
    shutil.copytree(PROJECT / "tests" / "released" / "store", "store")
    (tmp_path / "sounds" / "Knock").mkdir(parents=True)
    shutil.copy(kitchen, "sounds/Knock")
    for examples in ("sounds", "sounds/Knock"):
        result = tune(kitchen, "store", examples)
        assert row_of(result, "knock").count(" of 1 ") == 1
        assert row_of(result, "knock").endswith(" of 2")
        assert "in 63 s" in result.stdout
    for part in ("store", "store/clips", "store/corrections"):
        assert_one_line_error(tune(part), "no ordinary audio")


@pytest.mark.parametrize("name", ["taught", "corrected", "xia", "yu"])
def test_other_kinds_of_model_can_be_tuned(tune, scene_file, name):
    path = TINY_MODEL.with_name(f"{name}.aed")
    assert tune(scene_file, model=path).returncode == 0
    assert load_model("tuned.aed").all_labels == load_model(path).all_labels


def test_a_template_is_counted_and_left_as_it_is(tune, model, tmp_path):
    bell = tunes.tune(tunes.DING_DONG)
    save_model(add_templates(model, [tunes.template_of(bell, "bell")]), "bell.aed")
    hall = write_audio(tmp_path / "hall.wav", tunes.played(np.random.default_rng(1), bell, bell))
    assert row_of(tune(hall, model="bell.aed"), "bell") == "bell kept 2 -> 2 the same"
    assert onsets(hall, "tuned.aed", "bell") == onsets(hall, "bell.aed", "bell")


def test_a_bad_file_does_not_lose_the_rest(tune, kitchen, tmp_path):
    (tmp_path / "bad.wav").write_text("no audio")
    result = tune("bad.wav", kitchen, *WANTED)
    assert result.returncode == 1
    assert "bad.wav: not audio" in result.stderr
    assert len(onsets(kitchen, "tuned.aed")) <= 1


def test_bad_input_gets_one_line_and_no_model(tune, model, kitchen, tmp_path):
    (tmp_path / "empty").mkdir()
    write_audio(tmp_path / "muted.wav", np.zeros(5 * RATE_HZ))
    save_model(replace(model, optional_labels=("knock",)), "warnings.aed")
    assert_one_line_error(tune("empty"), "no audio")
    assert_one_line_error(tune("missing.wav"), "missing.wav")
    assert_one_line_error(tune("muted.wav"), "silence")
    assert_one_line_error(tune(kitchen, "--labels", "siren"), "nothing to tune")
    assert_one_line_error(tune(kitchen, model="warnings.aed"), "nothing to tune")
    assert_one_line_error(tune(kitchen, "--false-alarms-per-day", 0), "range")
    assert_one_line_error(tune(kitchen, output="no/such.aed"), "cannot write")
    assert_one_line_error(tune(kitchen, output=kitchen), "part of the data")
    assert not (tmp_path / "tuned.aed").exists()


def test_another_model_is_not_overwritten(tune, kitchen, tmp_path):
    shutil.copy(TINY_MODEL, tmp_path / "mine.aed")
    assert_one_line_error(tune(kitchen, output=tmp_path / "mine.aed"), "would be lost", "--model")
    assert (tmp_path / "mine.aed").read_bytes() == TINY_MODEL.read_bytes()
