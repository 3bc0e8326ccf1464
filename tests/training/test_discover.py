"""The parts of discover, on made-up rows and embeddings. tests/cli has the whole command."""

from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest

from aedstream.training.home.discover import clustering
from aedstream.training.home.discover.catalogue import SOUND
from aedstream.training.home.discover.groups import MAX_GROUPS, Group, find_groups
from aedstream.training.home.discover.recordings import Recording, from_file
from aedstream.training.home.discover.sounds import SoundFinder

STEP_S = 0.04


@pytest.fixture(scope="module")
def finder(built_in):
    return SoundFinder(built_in)


def find(finder, model, sounding, speech=(), cuts=()):
    """sounding and speech are ranges of steps."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, model.frontend.n_columns))
    power = rng.random((300 * model.step_frames, model.features.n_bands))
    context = model.context
    for column, ranges in ((context.any_sound_column, sounding), (context.speech_column, speech)):
        rows[:, column] = -8
        for first, end in ranges:
            rows[first:end, column] = 4
            power[first * model.step_frames : end * model.step_frames] *= 100
    finder.reset()
    sounds = []
    frame_cuts = [cut * model.step_frames for cut in cuts]
    for block in zip(np.split(rows, cuts), np.split(power, frame_cuts), strict=True):
        sounds += finder.push(*block)
    return sounds + finder.flush()


def offsets(sounds):
    """In steps. They lie 9 before the logit falls, since the net holds a sound for that long."""
    return [round(sound.offset_s / STEP_S) for sound in sounds]


def test_short_pauses_join_and_a_single_step_is_no_sound(finder, built_in):
    sounding = [(30, 40), (50, 60), (100, 101), (150, 160), (290, 300)]
    assert offsets(find(finder, built_in, sounding)) == [51, 151, 291]


def test_speech_and_whatever_is_next_to_it_are_left_out(finder, built_in):
    sounding = [(30, 40), (100, 110), (150, 170), (220, 230)]
    speech = [(120, 125), (160, 161), (260, 280)]
    assert offsets(find(finder, built_in, sounding, speech)) == [31, 221]


@pytest.mark.parametrize("cuts", [[1, 2, 3], [29, 30, 31, 45, 59], [*range(7, 300, 7)]])
def test_sounds_do_not_depend_on_how_the_stream_is_cut(finder, built_in, cuts):
    sounding = [(0, 5), (30, 40), (54, 60), (75, 160)]
    whole = find(finder, built_in, sounding)
    pieces = find(finder, built_in, sounding, cuts=cuts)
    assert offsets(pieces) == offsets(whole) == [2, 51, 151]
    for piece, sound in zip(pieces, whole, strict=True):
        np.testing.assert_allclose(piece.embedding, sound.embedding, atol=1e-6)


def embeddings_of(kinds):
    """Those of one kind are about 0.15 apart, and others about 1."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(kinds.max() + 1, 64))
    embeddings = centres[kinds] + rng.normal(0, 0.4, (kinds.size, 64))
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def test_a_rare_sound_gets_a_cluster_beside_one_that_fills_the_sample(monkeypatch):
    monkeypatch.setattr(clustering, "_SAMPLE_SOUNDS", 200)
    kinds = np.r_[np.zeros(20_000, int), [1] * 6, 2, 3]
    batches = np.array_split(embeddings_of(kinds), 7)
    clusters = clustering.cluster(lambda: batches, kinds.size).clusters
    assert clusters.tolist() == [0] * 20_000 + [1] * 6 + [clustering.NO_CLUSTER] * 2


def test_sounds_that_the_model_names_do_not_crowd_out_unknown_ones():
    kinds = np.r_[np.repeat(np.arange(40), 10), np.repeat(np.arange(40, 55), 5)]
    sounds = np.zeros(kinds.size, SOUND)
    sounds["heard_as"] = kinds < 40
    catalogue = SimpleNamespace(
        sounds=sounds, labels=["sound", "cough"], embeddings=lambda: [embeddings_of(kinds)]
    )
    heard_as = [group.heard_as for group in find_groups(catalogue)]
    assert heard_as == [None] * 15 + ["cough"] * (MAX_GROUPS - 15)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("20270102_093005.WAV", datetime(2027, 1, 2, 9, 30, 5)),
        ("hall 2027-01-02 09.30.flac", datetime(2027, 1, 2, 9, 30)),
        ("cam2-20270102093005.mp4", datetime(2027, 1, 2, 9, 30, 5)),
        ("2027-01-02T09:30:05+01:00.wav", datetime(2027, 1, 2, 8, 30, 5, tzinfo=UTC)),
        ("20270102T093005Z.wav", datetime(2027, 1, 2, 9, 30, 5, tzinfo=UTC)),
        ("20270102-093005-0123456789ab.wav", datetime(2027, 1, 2, 9, 30, 5, tzinfo=UTC)),
        ("2027-01-02.wav", None),
        ("20270102-0001.wav", None),
        ("20279999_093005.wav", None),
        ("20270102_093005-6fb218-4000.12s.wav", None),
        ("take 12.wav", None),
    ],
)
def test_a_start_is_known_only_from_a_date_and_a_time(name, start):
    assert from_file(name).start_s == (start.timestamp() if start else None)


def test_usual_hours_come_only_from_sounds_whose_time_is_known():
    recordings = [Recording("a", datetime(2027, 1, 2, 23, 30).timestamp()), Recording("b")]
    sounds = np.zeros(30, SOUND)
    sounds["onset_s"][:10] = [0] * 5 + [3600] * 4 + [9 * 3600]
    sounds["recording"][10:] = 1
    assert Group(sounds, sounds, None).usual_hours(recordings) == [0, 23]
    assert Group(sounds[10:], sounds, None).usual_hours(recordings) == []


def test_sounds_with_a_hint_of_speech_are_counted_but_give_no_clips():
    sounds = np.zeros(6, SOUND)
    sounds["speech_log_odds"] = [-2.5, -6, -2.5, -7, -2.5, -5]
    embeddings = embeddings_of(np.zeros(6, int))
    catalogue = SimpleNamespace(sounds=sounds, labels=["sound"], embeddings=lambda: [embeddings])
    (group,) = find_groups(catalogue)
    assert group.sounds.size == 6
    assert group.typical["speech_log_odds"].tolist() == [-7, -6, -5]
