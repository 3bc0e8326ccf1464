"""When a recording began, and when it heard nothing."""

import struct
from datetime import datetime

import av
import numpy as np
import pytest

from aedstream.errors import AedstreamError
from aedstream.sources.dated_names import recorder_of, time_in_name
from aedstream.sources.dates import Dating
from aedstream.sources.silences import SilenceFinder
from tests.helpers import RATE_HZ, write_audio
from tests.sources.media import noise

NAMED = "20260101_000000.wav"


def start_of(path, **options):
    start = Dating("Europe/Paris", **options).start_of(str(path))
    return start and start.replace(tzinfo=None).isoformat(" ")


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def wav_with(path, before=b"", after=b""):
    form = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, RATE_HZ, 2 * RATE_HZ, 2, 16))
    path.write_bytes(chunk(b"RIFF", b"WAVE" + form + before + chunk(b"data", bytes(3200)) + after))
    return path


def tagged(path, codec, options, **tags):
    """Two seconds of audio, with metadata as FFmpeg writes it."""
    with av.open(str(path), "w", container_options=options) as container:
        container.metadata.update(tags)
        stream = container.add_stream(codec, rate=RATE_HZ, layout="mono")
        frame = av.AudioFrame.from_ndarray(noise(2)[None], "flt", "mono")
        frame.sample_rate = RATE_HZ
        frame.pts = 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(
    ("name", "utc"),
    [
        ("20261129_061500.WAV", "2026-11-29 05:15:00"),
        ("SM4_20260730_061500.wav", "2026-07-30 04:15:00"),
        ("S4A01234_0+1_20261130$061500.wav", "2026-11-30 05:15:00"),
        ("2026-12-01 06-15-00.wav", "2026-12-01 05:15:00"),
        ("Recording 2026-12-01 at 10.15.00 PM.m4a", "2026-12-01 21:15:00"),
        ("2026-12-01 12.15 am.m4a", "2026-11-30 23:15:00"),
        ("2026-12-01 10.15 ambience.wav", "2026-12-01 09:15:00"),
        ("20261201T061500Z.wav", "2026-12-01 06:15:00"),
        ("take 12.wav", None),
    ],
)
def test_the_usual_names_give_a_start(name, utc):
    assert start_of(name) == utc


@pytest.mark.parametrize(
    ("ending", "utc"),
    [
        ("by AudioMoth 0FE081F80FE081F0 at gain setting 2", "19:10:00"),
        ("(UTC) by AudioMoth 24526B065D325963 at medium gain", "19:10:00"),
        ("(UTC+1) during deployment 0123456789ABCDEF", "18:10:00"),
        ("(UTC-3:30) by AudioMoth 24526B065D325963", "22:40:00"),
        ("(UTC-0:30) by AudioMoth 24526B065D325963", "19:40:00"),
        ("(UTC+12:45) by AudioMoth 24526B065D325963", "06:25:00"),
    ],
)
def test_an_audiomoths_comment_gives_the_start_and_the_zone(tmp_path, ending, utc):
    comment = f"Recorded at 19:10:00 06/04/2026 {ending}".encode().ljust(384, b"\0")
    path = wav_with(tmp_path / NAMED, before=chunk(b"LIST", b"INFO" + chunk(b"ICMT", comment)))
    assert start_of(path) == f"2026-04-06 {utc}"


@pytest.mark.parametrize(
    ("stamp", "utc"),
    [("T19:10:00Z", "19:10:00"), (" 19:10:00-4:00", "23:10:00"), ("T19:10:00", "17:10:00")],
)
def test_guano_is_found_after_the_audio(tmp_path, stamp, utc):
    text = f"GUANO|Version:1.0\nNote:Timestamp: none\nTimestamp: 2026-04-06{stamp}\n"
    path = wav_with(tmp_path / NAMED, after=chunk(b"guan", text.encode()))
    assert start_of(path) == f"2026-04-06 {utc}"


@pytest.mark.parametrize(
    ("date", "clock", "utc"),
    [
        ("2026-04-06", "19:10:00", "2026-04-06 17:10:00"),
        ("2026:04:06", "19-10-00", "2026-04-06 17:10:00"),
        ("0000-00-00", "00:00:00", "2025-12-31 23:00:00"),
        ("1970-01-01", "00:00:07", "2025-12-31 23:00:00"),
    ],
)
def test_bwf_comes_before_the_name_unless_its_clock_was_never_set(tmp_path, date, clock, utc):
    tags = {"origination_date": date, "origination_time": clock}
    assert start_of(tagged(tmp_path / NAMED, "pcm_s16le", {"write_bext": "1"}, **tags)) == utc


def test_a_creation_time_is_the_last_resort(tmp_path):
    def mp4(name, **tags):
        tags = {"creation_time": "2026-04-06T19:10:00Z"} | tags
        return start_of(tagged(tmp_path / name, "aac", {"movflags": "use_metadata_tags"}, **tags))

    assert start_of(
        tagged(tmp_path / "a.m4a", "aac", {}, creation_time="2026-04-06T19:10:00Z")
    ) == ("2026-04-06 19:10:00")
    assert mp4("VID_20260101_000000.mp4") == "2025-12-31 23:00:00"
    assert mp4("a.mp4", creation_time="1970-01-01T00:00:01Z") is None
    ended = datetime.fromisoformat(mp4("a.mp4", **{"com.android.version": "14"}))
    assert (datetime(2026, 4, 6, 19, 10) - ended).total_seconds() == pytest.approx(2, abs=0.1)
    apple = {"com.apple.quicktime.creationdate": "2026-04-05T10:00:00+0200"}
    assert mp4("a.mov", **apple) == "2026-04-05 08:00:00"


def test_the_modification_time_is_never_used(tmp_path):
    assert start_of(write_audio(tmp_path / "a.wav", noise(0.1))) is None


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("%d.%m.%Y_%H%M", "yard 29.11.2026_0615 (2).wav"),
        ("%y%m%d_%H%M", "/a/261128_0000/261129_0615.mp3"),
        ("%Y-%m-%d/%H/*/%M.%S", "/a/2026-11-29/06/yard/15.00.mp4"),
        ("%d %b %Y %I.%M%p", "29 Nov 2026 6.15am.wav"),
        ("%s", "cam1-1795929300.wav"),
    ],
)
def test_a_pattern_reads_other_names(pattern, path):
    assert start_of(path, pattern=pattern) == "2026-11-29 05:15:00"


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("20261025_023000.wav", {}, r"comes twice.*\+02:00 or \+01:00, as --timezone"),
        ("20260329_023000.wav", {}, "does not exist"),
        (NAMED, {"pattern": "%d.%m.%Y %H"}, "finds no time"),
        (NAMED, {"pattern": "%H%M"}, "needs a year"),
        (NAMED, {"pattern": "%Y%m%d%H%q"}, "has %q"),
        (NAMED, {"start": "last night"}, "cannot read the time"),
    ],
)
def test_a_time_in_doubt_is_named(name, options, words):
    with pytest.raises(AedstreamError, match=words):
        start_of(name, **options)


def test_the_recorder_is_the_prefix_or_the_folder_but_never_a_take_number(tmp_path):
    folder = tmp_path / "garden" / "2026-11-29"
    folder.mkdir(parents=True)
    prefixes = {"SM4_": "SM4", "": "garden", "take1_": "garden", "take2_": "garden"}
    for prefix in prefixes:
        (folder / f"{prefix}{NAMED}").touch()
    assert {prefix: recorder_of(f"{folder}/{prefix}{NAMED}") for prefix in prefixes} == prefixes


@pytest.mark.parametrize("cuts", [[], [1, 2, 50_000, 50_001]])
def test_silence_must_last_two_seconds_but_any_hole_counts(cuts):
    samples = noise(10)
    samples[1 * RATE_HZ : 2 * RATE_HZ] = 0
    samples[3 * RATE_HZ : 6 * RATE_HZ] = 0.25  # a dead input may rest at any level
    samples[7 * RATE_HZ :] *= 0.01  # -80 dBFS is quiet, but alive
    finder = SilenceFinder(RATE_HZ)
    for piece in np.split(samples, cuts):
        finder.push(piece)
    finder.push(np.zeros(RATE_HZ // 2, np.float32), is_hole=True)
    finder.push(noise(0.25))
    assert finder.flush() == [(3, 6), (10, 10.5)]
    assert finder.clock_s == 10.75


@pytest.mark.parametrize(
    ("stem", "offset"),
    [
        ("20261116T230000-0700", "-0700"),
        ("20261116_230000_UTC", "+0000"),
        ("20261116_230000-0700", ""),
        ("20261116T230000-0001", ""),
    ],
)
def test_a_name_has_a_zone_only_if_it_can_mean_nothing_else(stem, offset):
    assert f"{time_in_name(stem):%H:%M%z}" == f"23:00{offset}"
