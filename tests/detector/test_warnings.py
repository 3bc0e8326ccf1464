"""The built-in model's patterns, on the tiny model's net."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import signal

from aedstream import Detector, load_model
from aedstream.detector.pipeline import Pipeline
from aedstream.model.file import save_model
from aedstream.sources import synthesis
from aedstream.store.models import fingerprint
from benchmarks import warning_sounds as sounds
from tests.detector.test_take_over import relay
from tests.helpers import RATE_HZ, essence, events_in
from train.signals import PATTERNS
from train.synthesis.parts import wander

SMOKE = {"alarm", "smoke_alarm"}
LEAD_S = 2


@pytest.fixture(scope="module")
def warner(model):
    return replace(model, patterns=PATTERNS)


@pytest.fixture(scope="module")
def rules_alone(warner):
    """Its forests have no alarm, so every one comes from a pattern."""
    return replace(warner, labels=("other", *warner.labels[1:]))


def in_a_room(sound, level=0.03, tail_s=12):
    rng = np.random.default_rng(1)
    samples = np.pad(level * sound, (LEAD_S * RATE_HZ, tail_s * RATE_HZ))
    return (samples + 0.001 * synthesis.coloured_noise(rng, samples.size, 1)).astype(np.float32)


def ends_in(rules_alone, samples):
    events = events_in(rules_alone, samples, labels=rules_alone.pattern_labels)
    return [event for event in events if event.phase == "end"]


def two_alarms(rng, duration_s, delay_s):
    one = sounds.t3(rng, duration_s)
    return one + 0.8 * np.pad(one, (round(delay_s * RATE_HZ), 0))[: one.size]


def bell(rng, duration_s):
    """It is struck 13 times a second, with varying force."""
    times_s = np.arange(0, duration_s, 1 / 13)
    blow = synthesis.strike(rng, np.array([4450.0]), decay_s=0.1)
    blows = [rng.uniform(0.3, 1) * blow for _ in times_s]
    return sounds.scatter(duration_s, blows, times_s + rng.uniform(0, 0.002, times_s.size))


@pytest.mark.parametrize(
    ("make", "labels"),
    [
        pytest.param(sounds.t3, SMOKE, id="T3"),
        pytest.param(partial(sounds.t3, pitches_hz=(1000, 2000)), SMOKE, id="low T3"),
        pytest.param(partial(sounds.t3, pitches_hz=(520, 520)), SMOKE, id="T3 at 520 Hz"),
        pytest.param(sounds.buzzer_t3, SMOKE, id="buzzer"),
        pytest.param(partial(two_alarms, delay_s=0.7), SMOKE, id="two, 0.7 s apart"),
        pytest.param(partial(two_alarms, delay_s=1.6), SMOKE, id="two, 1.6 s apart"),
        pytest.param(sounds.t4, SMOKE | {"co_alarm"}, id="T4"),
        pytest.param(sounds.pulses, SMOKE, id="pulses"),
        pytest.param(sounds.sweep, SMOKE, id="sweep"),
        pytest.param(sounds.steady_tone, {"alarm"}, id="steady"),
        pytest.param(bell, {"alarm"}, id="bell"),
    ],
)
def test_a_warning_is_one_event_of_each_of_its_labels(rules_alone, make, labels):
    sound = make(np.random.default_rng(0), 20)
    last_s = LEAD_S + np.flatnonzero(abs(sound) > 0.1)[-1] / RATE_HZ
    ends = ends_in(rules_alone, in_a_room(sound))
    assert sorted(end.label for end in ends) == sorted(labels)
    for end in ends:
        assert end.onset == pytest.approx(LEAD_S, abs=0.6)
        # A last group that is cut short does not count.
        assert last_s - 4.5 < end.offset < last_s + 0.6


def test_a_steady_tone_is_one_alarm_for_as_long_as_it_sounds(warner):
    samples = in_a_room(np.sin(2 * np.pi * 3000 * synthesis.seconds(60)), level=0.3)
    _, end = events_in(warner, samples, labels=["alarm"])
    assert (end.onset, end.offset) == pytest.approx((LEAD_S, LEAD_S + 60), abs=0.2)


@pytest.mark.parametrize(
    ("pitch_hz", "level"),
    [
        pytest.param(np.full(20 * RATE_HZ, 3000), 0.001, id="a faint whine"),
        pytest.param(np.linspace(2400, 3600, 8 * RATE_HZ), 0.1, id="a motor that spins up"),
        pytest.param(np.full(2 * RATE_HZ, 3000), 0.1, id="one long beep"),
    ],
)
def test_other_tones_are_no_alarm(rules_alone, pitch_hz, level):
    assert ends_in(rules_alone, in_a_room(synthesis.tone(pitch_hz, np.ones(1)), level)) == []


def clock(rng, duration_s):
    rhythm = {"beep_s": 0.065, "count": 4, "pause_s": 0.55}
    return sounds.groups_of_beeps(rng, duration_s, rng.uniform(*sounds.PIEZO_HZ), **rhythm)


@pytest.mark.parametrize(
    "make", [sounds.morse, sounds.wind_chimes, sounds.reversing_truck, sounds.microwave, clock]
)
def test_look_alikes_are_no_smoke_alarm(rules_alone, make):
    rng = np.random.default_rng(0)
    sound = np.concatenate([np.pad(make(rng, 20), (0, 3 * RATE_HZ)) for _ in range(4)])
    assert {end.label for end in ends_in(rules_alone, in_a_room(sound, tail_s=0))} <= {"alarm"}


def labels_in(rules_alone, sound):
    return {end.label for end in ends_in(rules_alone, in_a_room(sound, tail_s=0))}


def echoing(sound, seed, echo_s=1.2):
    """The echo falls by 60 dB in echo_s."""
    time = synthesis.seconds(echo_s)
    room = np.random.default_rng(seed).normal(size=time.size) * 10 ** (-3 * time / echo_s)
    return sounds.through_a_wall(sound, room)


def beeping(count, on_s, off_s, pause_s, duration_s=17, pitch_hz=3100):
    rhythm = {"count": count, "on_s": on_s, "off_s": off_s, "pause_s": pause_s}
    return synthesis.beeps(np.random.default_rng(0), pitch_hz, duration_s=duration_s, **rhythm)


def struck(pitch_hz, every_s, fade_db_per_s, beat_hz, duration_s=20):
    """Two partials, which beat against each other."""
    time = synthesis.seconds(duration_s) % every_s
    partials = np.sin(2 * np.pi * pitch_hz * time)
    partials += 0.6 * np.sin(2 * np.pi * (pitch_hz + beat_hz) * time)
    return partials * 10 ** (-fade_db_per_s * time / 20)


def two_groups(count, on_s=0.1):
    """At T4's pace, after enough quiet for the first to count."""
    return np.pad(beeping(count, on_s, 0.1, 5, duration_s=8), (RATE_HZ, 0))


def test_t4_is_found_though_an_echo_fills_its_gaps(rules_alone):
    found = [labels_in(rules_alone, echoing(two_groups(4), seed)) for seed in range(20)]
    assert sum("co_alarm" in labels for labels in found) >= 18


@pytest.mark.parametrize(("count", "on_s"), [(1, 0.7), (5, 0.1)])
def test_other_groups_in_an_echo_are_not_t4(rules_alone, count, on_s):
    for seed in range(8):
        assert labels_in(rules_alone, echoing(two_groups(count, on_s), seed)) == set()


def test_a_faint_partial_of_a_ringing_bell_is_not_t4(rules_alone):
    faint = 0.3 * two_groups(4)
    ring = struck(5000, every_s=5.7, fade_db_per_s=12, beat_hz=0, duration_s=8)
    assert "co_alarm" in labels_in(rules_alone, faint)
    assert labels_in(rules_alone, faint + 10 * np.pad(ring, (RATE_HZ, 0))) == set()


def test_a_hum_that_only_swells_is_not_t3(rules_alone):
    time = synthesis.seconds(16)
    is_swollen = (time % 4 < 3) & (time % 1 < 0.5)
    hum = np.sin(2 * np.pi * 520 * time) * np.where(is_swollen, 1, 0.4)
    assert labels_in(rules_alone, hum) == set()


def t3_of(wave):
    """Switch a steady wave on and off."""
    time = synthesis.seconds(wave.size / RATE_HZ)
    return wave * ((time % 4 < 3) & (time % 1 < 0.5))


def test_t3_is_found_though_only_a_buzzers_lowest_partial_is_left(rules_alone):
    hum = np.sin(2 * np.pi * 105 * synthesis.seconds(8))
    noise = np.random.default_rng(0).normal(0, 1.5, hum.size + RATE_HZ)
    sound = np.pad(t3_of(hum), (RATE_HZ, 0))
    assert labels_in(rules_alone, sound + noise) == SMOKE


def test_t3_is_found_though_a_held_note_half_covers_its_first_group(rules_alone):
    beeps = np.pad(t3_of(np.sin(2 * np.pi * 520 * synthesis.seconds(8))), (RATE_HZ, 0))
    note = 0.45 * np.cos(2 * np.pi * 520 * synthesis.seconds(4))
    assert labels_in(rules_alone, beeps + sounds.scatter(9, [note], [0])) == SMOKE


def test_chimes_that_are_struck_in_the_rhythm_of_t3_are_no_smoke_alarm(rules_alone):
    stroke = struck(3500, every_s=2, fade_db_per_s=25, beat_hz=0, duration_s=2)
    times_s = [0, 0.9, 1.8, 3.8, 4.7, 5.6]
    assert labels_in(rules_alone, 10 * sounds.scatter(9, [stroke] * 6, times_s)) == set()


def test_a_truck_whose_level_wanders_is_no_smoke_alarm(rules_alone):
    time = synthesis.seconds(20)
    wander_db = 3 * np.sin(2 * np.pi * time / 5)
    truck = beeping(1, 0.355, 1, 0.355, duration_s=20) * 10 ** (wander_db / 20)
    for seed in range(4):
        assert labels_in(rules_alone, echoing(truck, seed, echo_s=0.6)) <= {"alarm"}


@pytest.mark.parametrize("delay_s", [0.5, 1], ids=["one long tone", "even beeps"])
def test_two_like_alarms_are_found_though_they_merge(rules_alone, delay_s):
    one = beeping(3, 0.5, 0.5, 1.5)
    other = np.roll(one[: 16 * RATE_HZ], round(delay_s * RATE_HZ))
    both = echoing(one[: other.size], 0, echo_s=0.5) + 0.7 * echoing(other, 1, echo_s=0.5)
    assert "smoke_alarm" in labels_in(rules_alone, both)


def test_two_alarms_are_found_though_a_room_puts_a_notch_in_every_beep(rules_alone):
    time = synthesis.seconds(16)
    level_db = np.interp(time % 1, [0.1, 0.2, 0.3, 0.4], [0, -20, -20, 0])
    one = t3_of(10 ** (level_db / 20) * np.sin(2 * np.pi * 3100 * time))
    other = np.roll(one, round(1.45 * RATE_HZ))
    both = echoing(one, 0, echo_s=0.3) + 0.7 * echoing(other, 1, echo_s=0.3)
    assert "smoke_alarm" in labels_in(rules_alone, both)


def test_pulses_are_a_smoke_alarm_though_their_pitch_drifts_in_a_room(rules_alone):
    time = synthesis.seconds(14)
    n_found = 0
    for seed in range(12):
        drift = wander(np.random.default_rng(seed), time.size, rate_hz=2, spread=0.0005)
        pulses = synthesis.tone(3100 * drift, np.ones(1)) * (time % 0.34 < 0.25)
        n_found += "smoke_alarm" in labels_in(rules_alone, echoing(pulses, seed, echo_s=0.6))
    assert n_found >= 11


def whistling():
    time = synthesis.seconds(14) % 0.8
    glide = synthesis.tone(np.interp(time, [0, 0.4, 0.8], [2800, 3400, 2800]), np.ones(1))
    return glide * (time < 0.66)


def note_with_tremolo():
    return beeping(1, 3.1, 1, 1) * (1 + 0.4 * np.sin(2 * np.pi * 2.4 * synthesis.seconds(17)))


def beating_glass():
    """It is rubbed, with a break every 4 s."""
    return struck(2950, 4, fade_db_per_s=0, beat_hz=5, duration_s=17) * (
        synthesis.seconds(17) % 4 < 3.7
    )


@pytest.mark.parametrize(
    "make",
    [
        whistling,
        note_with_tremolo,
        partial(struck, 3400, 4.4, fade_db_per_s=7, beat_hz=3.4),
        pytest.param(partial(struck, 2950, 0.44, fade_db_per_s=45, beat_hz=0), id="quick strokes"),
        pytest.param(partial(beeping, 1, 0.2, 1, 0.2), id="a clock without pauses"),
        beating_glass,
        pytest.param(partial(beeping, 2, 0.33, 0.3, 0.61), id="a pair of beeps, over and over"),
    ],
)
def test_a_repeated_note_is_no_smoke_alarm(rules_alone, make):
    assert labels_in(rules_alone, make()) <= {"alarm"}


def test_morse_that_nearly_repeats_is_no_smoke_alarm(rules_alone):
    letters = ["-.", "-..-", "--..", "-..-", "-."]
    keying = "00".join(letter.replace(".", "10").replace("-", "1110") for letter in letters)
    time = synthesis.seconds(len(keying) * 0.233)
    is_on = np.array(list(keying), int)[(time / 0.233).astype(int)]
    sound = is_on * np.sin(2 * np.pi * 3100 * time)
    assert labels_in(rules_alone, echoing(sound, 0, echo_s=0.3)) <= {"alarm"}


def test_a_glass_that_beats_as_it_fades_is_no_alarm(rules_alone):
    assert labels_in(rules_alone, 10 * struck(3000, 8, 4, beat_hz=4, duration_s=8)) == set()


def test_a_steady_tone_is_found_in_loud_noise(rules_alone):
    rng = np.random.default_rng(0)
    tone = np.sin(2 * np.pi * 3070 * synthesis.seconds(14))
    assert labels_in(rules_alone, tone + rng.normal(0, 0.7, tone.size)) == {"alarm"}


def chirping(times_s, duration_s):
    rng = np.random.default_rng(0)
    chirps = sounds.scatter(duration_s, [sounds.chirp(rng)] * len(times_s), times_s)
    others = [sounds.chirp(rng), synthesis.knocks(rng, 3), sounds.wind_chimes(rng, 4)]
    return in_a_room(chirps + sounds.scatter(duration_s, others, [11, 20, 45]), tail_s=0)


def test_a_flat_battery_is_one_event_from_its_third_chirp_though_one_is_missed(warner):
    samples = chirping([0, 31, 62, 124, 155], duration_s=270)
    start, end = events_in(warner, samples, labels=["low_battery"])
    assert start.decided == pytest.approx(LEAD_S + 62.5, abs=0.2)
    assert (end.onset, end.offset) == pytest.approx((LEAD_S + 62, LEAD_S + 155), abs=0.2)
    assert end.decided < 270


@pytest.mark.parametrize("times_s", [[0, 31, 64], [0, 7, 38, 69], range(0, 70, 5)])
def test_chirps_at_other_times_are_no_flat_battery(warner, times_s):
    assert events_in(warner, chirping(times_s, duration_s=72), labels=["low_battery"]) == []


@pytest.mark.parametrize("covered_s", [0, 31, 62])
def test_a_flat_battery_is_found_though_clatter_covers_one_chirp(rules_alone, covered_s):
    rng = np.random.default_rng(0)
    chirp = np.sin(2 * np.pi * 3070 * synthesis.seconds(0.06))
    clatter = signal.sosfilt(
        signal.butter(8, (2950, 3200), "bandstop", fs=RATE_HZ, output="sos"),
        rng.normal(0, 3, RATE_HZ),
    )

    def labels(times_s):
        parts = [clatter] + [chirp] * len(times_s)
        times_s = [covered_s + 0.5] + [1 + time_s for time_s in times_s]
        return labels_in(rules_alone, sounds.scatter(65, parts, times_s))

    assert labels([0, 31, 62]) == {"low_battery"}
    assert labels([time_s for time_s in (0, 31, 62) if time_s != covered_s]) == set()


def test_a_flat_battery_is_found_though_its_echo_peaks_late(rules_alone):
    time = synthesis.seconds(0.8)
    level_db = np.interp(time, [0, 0.2, 0.8], [-4, 0, -40])
    heard = 10 ** (level_db / 20) * np.sin(2 * np.pi * 3070 * time)
    assert labels_in(rules_alone, sounds.scatter(62, [heard] * 3, [0, 30, 60])) == {"low_battery"}


@pytest.fixture(scope="module")
def evening():
    """A lone beep for the forests, T3 for them and a pattern, and a sweep for a pattern."""
    rng = np.random.default_rng(0)
    parts = [synthesis.smoke_alarm(rng, 0.6), synthesis.smoke_alarm(rng, 12), sounds.sweep(rng, 12)]
    return in_a_room(sounds.scatter(44, parts, [0, 5, 32]), level=0.15, tail_s=5)


def assert_paired(events):
    alarms = [event for event in events if event.label == "alarm"]
    assert [event.phase for event in alarms] == ["start", "end"] * (len(alarms) // 2) != []
    assert [start.id for start in alarms[::2]] == [end.id for end in alarms[1::2]]
    assert all(end.onset < end.offset for end in alarms[1::2])


def assert_well_formed(events):
    assert_paired(events)
    ends = [event for event in events if (event.label, event.phase) == ("alarm", "end")]
    times = [time for end in ends for time in (end.onset, end.offset)]
    assert times == sorted(times)


def test_the_forests_and_the_patterns_make_one_stream_of_alarms(model, warner, evening):
    events = events_in(warner, evening)
    assert_well_formed(events)
    by_forests = events_in(model, evening, labels=["alarm"])
    alone = events_in(warner, evening, labels=["alarm"])
    assert essence(alone) == essence(event for event in events if event.label == "alarm")
    assert essence(alone[:2]) == essence(by_forests[:2])

    is_open = {}
    for event in events:
        is_open[event.label] = event.phase == "start"
        is_last_of_its_time = event is [e for e in events if e.decided == event.decided][-1]
        assert is_open.get("alarm") or not (is_open.get("smoke_alarm") and is_last_of_its_time)
    assert sum(event.label == "smoke_alarm" for event in events) == 4


@pytest.mark.parametrize("block_samples", [331, 640, 50_000])
def test_events_do_not_depend_on_how_input_is_cut(warner, evening, block_samples):
    detector = Detector(warner)
    blocks = np.split(evening, range(block_samples, evening.size, block_samples))
    events = [event for block in blocks for event in detector.push(block)] + detector.flush()
    assert essence(events) == essence(events_in(warner, evening))


def test_streams_in_one_batch_are_independent(warner, evening):
    streams = np.stack([evening, np.roll(evening, 7 * RATE_HZ)])
    together = Pipeline(warner, n_streams=2).push(streams)
    keys = ["label", "is_end", "onset", "offset", "decided"]
    for index, stream in enumerate(streams):
        alone = Pipeline(warner).push(stream[None])
        assert together[together["stream"] == index][keys].tolist() == alone[keys].tolist()


def test_a_flush_in_the_middle_of_a_beep_ends_the_alarm_once(warner, evening):
    detector = Detector(warner)
    events = []
    for _ in range(2):
        events += detector.push(evening[: round(16.4 * RATE_HZ)])
        assert {event.label for event in detector.open_events} >= SMOKE
        events += detector.flush()
    assert_well_formed(events)


def test_a_reload_changes_no_event(warner, evening):
    events = relay(evening, RATE_HZ, 1.37, [partial(Detector, warner)])
    assert essence(events) == essence(events_in(warner, evening))


@pytest.mark.parametrize("every_s", [1.37, 4.1, 16.4])
def test_alarms_stay_paired_as_labels_and_patterns_come_and_go(
    model, warner, rules_alone, evening, every_s
):
    makers = [
        partial(Detector, warner),
        partial(Detector, model),
        partial(Detector, warner, labels=["smoke_alarm"]),
        partial(Detector, warner, labels=["alarm"]),
        partial(Detector, rules_alone),
        partial(Detector, replace(warner, patterns=PATTERNS[:1])),
        partial(Detector, replace(warner, patterns=())),
    ]
    assert_paired(relay(evening, RATE_HZ, every_s, makers))


def test_a_smoke_alarm_goes_on_when_the_patterns_are_upgraded(model, warner, evening):
    makers = [partial(Detector, model), partial(Detector, warner), partial(Detector, warner)]
    events = relay(evening[: 32 * RATE_HZ], RATE_HZ, 15.5, makers)
    assert [event.phase for event in events if event.label == "smoke_alarm"] == ["start", "end"]
    assert_well_formed(events)


def test_the_merge_gap_joins_alarms_whatever_found_them(warner):
    rng = np.random.default_rng(0)
    parts = [sounds.sweep(rng, 6), synthesis.smoke_alarm(rng, 0.6)]
    samples = in_a_room(sounds.scatter(13, parts, [0, 12]), level=0.15)
    assert len(events_in(warner, samples, labels=["alarm"])) > 2
    _, end = events_in(warner, samples, labels=["alarm"], merge_gap_s={"alarm": 8})
    assert (end.onset, end.offset) == pytest.approx((LEAD_S, LEAD_S + 12.5), abs=0.5)


def test_sensitivity_moves_the_forests_and_leaves_the_patterns(warner, evening):
    strict = Detector(warner, labels=["alarm"], sensitivity={"alarm": 0})
    assert strict.thresholds()[0] > Detector(warner).thresholds()[0]
    assert strict.push(evening)[-1].offset == pytest.approx(LEAD_S + 44, abs=0.3)


def test_a_model_file_keeps_every_kind_of_pattern(warner, tmp_path):
    save_model(warner, tmp_path / "warner.aed")
    loaded = load_model(tmp_path / "warner.aed")
    assert loaded.patterns == PATTERNS
    assert fingerprint(loaded) == fingerprint(warner)
    assert loaded.pattern_labels == ("smoke_alarm", "co_alarm", "low_battery")
