"""The decoder, on the scores of a perfect forest and of a mad one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aedstream.detector.votes import VoteDecoder
from aedstream.model.decoders import VoteSpec
from aedstream.model.forests import ForestScores
from aedstream.training.data.scenes import Scene
from aedstream.training.data.targets import OFFSET_EDGES, ONSET_EDGES, make_targets

SPEC = VoteSpec(
    onset_edges=tuple(ONSET_EDGES),
    offset_edges=tuple(OFFSET_EDGES),
    thresholds=(0.7, 0.7),
    rates=(0.4, 0.4),
    intercepts=(0.0, 0.0),
    floors=(0.25, 0.25),
)


def new_decoder(gap, spec=SPEC):
    decoder = VoteDecoder(spec, step_frames=4)
    decoder.gap_frames[:] = gap
    return decoder


def perfect(n_frames, *spans):
    sounding = np.zeros((n_frames, 2), bool)
    for label, first, last in spans:
        sounding[first:last, label] = True
    targets = make_targets([Scene(None, sounding, sounding & False, None, None)], 4)
    onset, offset = (
        np.eye(edges.size, dtype=np.float32)[classes]
        for edges, classes in (
            (ONSET_EDGES, targets.onset_class),
            (OFFSET_EDGES, targets.offset_class),
        )
    )
    return ForestScores(targets.active.astype(np.float32), onset, offset)


def ends(scores, gap=30):
    decoder = new_decoder(gap)
    decisions = np.concatenate([decoder.push(scores), decoder.flush()])
    return np.array(decisions[decisions["is_end"]][["label", "onset", "offset"]].tolist())


@pytest.mark.parametrize(
    "spans",
    [
        [(0, 0, 5)],
        [(0, 101, 233)],
        [(1, 150, 200), (0, 50, 400)],
        [(0, 50, 70), (0, 110, 130)],
        [(0, 10, 90_000)],
    ],
    ids=["first frames", "plain", "overlap", "0.4 s apart", "15 minutes"],
)
def test_perfect_scores_give_the_true_boundaries(spans):
    np.testing.assert_allclose(ends(perfect(100_000, *spans)), spans, atol=1)


def test_gaps_under_the_merge_gap_join():
    np.testing.assert_allclose(
        ends(perfect(800, (0, 50, 70), (0, 95, 130))), [(0, 50, 130)], atol=1
    )
    np.testing.assert_allclose(
        ends(perfect(800, (0, 50, 70), (0, 200, 230)), gap=150), [(0, 50, 230)], atol=1
    )


def test_a_late_recognition_still_gives_the_true_onset():
    scores = perfect(600, (0, 100, 300))
    scores.probability[0, : 150 // 4] = 0
    np.testing.assert_allclose(ends(scores), [(0, 100, 300)], atol=1)


def test_a_lapse_of_belief_does_not_split_a_sound():
    scores = perfect(800, (0, 100, 600))
    scores.probability[0, 70:82] = 0
    assert len(ends(scores)) == 1


@given(st.integers(0, 10_000), st.sampled_from([0.3, 0.7, 0.99]))
def test_no_start_comes_within_the_steps_that_were_said_to_be_spare(seed, threshold):
    rng, scores = (
        np.random.default_rng(seed),
        perfect(2000, *((0, t, t + 40) for t in range(9, 1900, 150))),
    )
    scores.probability[:] *= rng.choice([0, 0.6, 1, 1, 1, 1], scores.probability.shape)
    decoder, safe_until = (
        new_decoder(30, SPEC.replace(thresholds=(threshold,) * 2)),
        0,
    )
    for step in range(500):
        decisions = decoder.push(
            ForestScores(*(array[:, step : step + 1].copy() for array in scores))
        )
        assert step >= safe_until or decisions["is_end"].all()
        safe_until = max(safe_until, step + 1 + decoder.spare_steps)
    assert safe_until > 500


def test_one_stray_step_raises_nothing():
    scores = perfect(400, (0, 100, 104))
    scores.probability[0, 26:] = 0
    assert not ends(scores).size


@given(
    st.integers(0, 10_000),
    st.lists(st.integers(0, 500), max_size=6),
    st.sampled_from([0, 5, 30, 200]),
)
def test_any_scores_give_ordered_pairs_however_they_are_cut(seed, cuts, gap):
    rng = np.random.default_rng(seed)
    onset, offset = (
        rng.dirichlet(np.full(e.size, 0.03), (1, 500, 2)).astype(np.float32)
        for e in (ONSET_EDGES, OFFSET_EDGES)
    )
    scores = ForestScores(
        np.repeat(rng.random((1, 50, 2), np.float32) ** 0.5, 10, axis=1), onset, offset
    )
    decoder = new_decoder(gap)
    whole = np.concatenate([decoder.push(scores), decoder.flush()])
    pieces = zip(*(np.split(array, sorted(cuts), axis=1) for array in scores), strict=True)
    assert (
        np.concatenate(
            [*(decoder.push(ForestScores(*piece)) for piece in pieces), decoder.flush()]
        ).tolist()
        == whole.tolist()
    )
    for label in (0, 1):
        own = whole[whole["label"] == label]
        assert own["is_end"].tolist() == [False, True] * (own.size // 2)
        assert (own["onset"] <= own["decided"]).all()
        finished = own[1::2]
        assert (finished["onset"] < finished["offset"]).all()
        assert (finished["offset"] <= finished["decided"]).all()
        assert (np.r_[0, finished["offset"][:-1]] <= finished["onset"]).all()
