import numpy as np
import pytest

from aedstream.sources.timeline import Stamper, StreamTimeline, Timeline

DELIVERED_S = 0.04 * np.arange(1, 501)
JITTER_S = np.random.default_rng(0).exponential(0.005, 500)


def losses(arrivals, overflow_at=None):
    timeline = Timeline()
    found = []
    overflowed = False
    for index, (delivered_s, arrived) in enumerate(zip(DELIVERED_S, 1000 + arrivals, strict=True)):
        if index == overflow_at:
            overflowed = True
        lost_s = timeline.observe(delivered_s, arrived, overflowed=overflowed)
        if lost_s is not None:
            overflowed = False
        if lost_s:
            found.append(lost_s)
    return found


def test_jitter_is_no_loss():
    assert losses(DELIVERED_S + JITTER_S) == []


def test_a_backlog_that_arrives_as_a_burst_is_no_loss():
    arrivals = DELIVERED_S + JITTER_S
    arrivals[100:] = np.maximum(arrivals[100:], 7 + 0.002 * np.arange(400))
    assert losses(arrivals) == []


@pytest.mark.parametrize(("lost_s", "overflow_at"), [(3, None), (0.2, None), (0.05, 100)])
def test_audio_that_never_came_is_measured(lost_s, overflow_at):
    arrivals = DELIVERED_S + JITTER_S
    arrivals[100:] += lost_s
    assert losses(arrivals, overflow_at) == [pytest.approx(lost_s, abs=0.01)]


@pytest.mark.parametrize("drift", [-2e-4, 2e-4])
def test_a_drifting_sound_card_stays_tied_to_the_clock(drift):
    timeline = Timeline()
    for delivered_s in range(86_400):
        assert timeline.observe(delivered_s, delivered_s * (1 + drift)) == 0
    assert timeline.origin + 86_400 == pytest.approx(86_400 * (1 + drift), abs=0.01)


def stamp_stream(arrivals, block_s):
    """Return the gaps by the block that follows them, and the longest that any block was held."""
    stamper = Stamper()
    stamper.restart(1000, clock=StreamTimeline)
    given = []
    for arrived in arrivals:
        given += stamper.stamp(np.zeros(round(1000 * block_s)), arrived)
    gaps = {index: audio.gap_s for index, audio in enumerate(given) if audio.gap_s}
    assert len(given) == len(arrivals)
    return gaps, max(audio.arrived - came for audio, came in zip(given, arrivals, strict=True))


@pytest.mark.parametrize("burst_s", [2, 4, 6, 10])
@pytest.mark.parametrize("block_s", [0.02, 0.25, 2])
@pytest.mark.parametrize("irregularity", [0, 0.6])
def test_bursts_are_neither_a_loss_nor_held_back(burst_s, block_s, irregularity):
    delays_s = irregularity * burst_s * np.random.default_rng(0).random(30)
    sent = burst_s * np.arange(30) + delays_s
    arrivals = (sent[:, None] + 0.002 * block_s * np.arange(round(burst_s / block_s))).ravel()
    gaps, held_s = stamp_stream(arrivals, block_s)
    assert gaps == {}
    assert held_s < 0.01


def test_a_stream_that_catches_up_slowly_is_no_loss():
    arrivals = DELIVERED_S.copy()
    arrivals[100:] = np.maximum(arrivals[100:], 7 + 0.03 * np.arange(400))
    gaps, held_s = stamp_stream(arrivals, 0.04)
    assert gaps == {}
    assert held_s < 1


def test_a_stream_that_stays_late_has_lost_audio_just_there():
    arrivals = DELIVERED_S + JITTER_S
    arrivals[100:] += 3
    assert stamp_stream(arrivals, 0.04)[0] == {100: pytest.approx(3, abs=0.03)}


@pytest.mark.parametrize("n_before_loss", [0, 1, 2])
def test_a_loss_inside_a_batch_leaves_every_time_true(n_before_loss):
    """Each sample is the time at which it was captured. Batches are three blocks of 40."""
    captured_at = np.arange(1200) / 1000
    captured_at[240 + 40 * n_before_loss :] += 2
    stamper = Stamper()
    stamper.restart(1000, block_samples=40)
    given = []
    for batch in captured_at.reshape(-1, 120):
        given += stamper.stamp(batch, batch[-1] + 0.001)
    for audio in given:
        stamped = audio.captured_at + np.arange(len(audio.samples)) / 1000
        np.testing.assert_allclose(audio.samples, stamped, atol=1e-6)
    assert sum(audio.gap_s + len(audio.samples) / 1000 for audio in given) == pytest.approx(3.2)
