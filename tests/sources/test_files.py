import os
import struct
import subprocess
import sys
import threading

import av
import numpy as np
import pytest
from scipy import signal

from aedstream import Detector
from aedstream.errors import AedstreamError
from aedstream.sources.files import find_audio, probe, read_audio, read_blocks, read_blocks_ahead
from tests.helpers import RATE_HZ, write_audio
from tests.sources.media import encode, noise


@pytest.mark.parametrize("rate_hz", [8000, 22050, 44100, 192000])
def test_resampling_agrees_with_scipy_and_shifts_nothing(tmp_path, rate_hz):
    chirp = 0.5 * signal.chirp(np.arange(5 * rate_hz) / rate_hz, 50, 5, 3000)
    samples = read_audio(write_audio(tmp_path / "a.wav", chirp, rate_hz, "pcm_f32le"), RATE_HZ)
    assert samples.size == 5 * RATE_HZ
    np.testing.assert_allclose(
        samples[99:-99], signal.resample_poly(chirp, RATE_HZ, rate_hz)[99:-99], atol=5e-3
    )


def test_a_file_may_change_format_on_the_way(tmp_path):
    parts = [
        write_audio(
            tmp_path / f"{rate_hz}.aac", np.zeros((2 * rate_hz, n)), rate_hz, "aac"
        ).read_bytes()
        for rate_hz, n in ((44100, 2), (22050, 1))
    ]
    (tmp_path / "joined.aac").write_bytes(b"".join(parts))
    assert read_audio(tmp_path / "joined.aac", RATE_HZ).size / RATE_HZ == pytest.approx(4, abs=0.2)


def test_a_folder_gives_its_audio_and_no_stray_files(tmp_path):
    for name in ["b.WAV", "sub/a.mp3", "._b.WAV", ".DS_Store", "notes.txt", ".trash/c.wav"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_audio(tmp_path) == [tmp_path / "b.WAV", tmp_path / "sub/a.mp3"]


def test_damage_inside_a_file_loses_neither_the_rest_nor_its_timing(tmp_path, caplog):
    samples = np.random.default_rng(0).normal(0, 0.01, 10 * RATE_HZ)
    samples[9 * RATE_HZ] = 0.9
    whole = bytearray(write_audio(tmp_path / "a.m4a", samples, codec="aac").read_bytes())
    middle = len(whole) // 2
    whole[middle : middle + 2000] = b"\xff" * 2000
    (tmp_path / "a.m4a").write_bytes(whole)
    assert read_audio(tmp_path / "a.m4a", RATE_HZ)[8 * RATE_HZ :].argmax() == RATE_HZ
    assert "damaged packets" in caplog.text


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    whole = write_audio(tmp_path / "a.wav", np.zeros(RATE_HZ)).read_bytes()
    assert b"Lavf" in whole
    (tmp_path / "a.wav").write_bytes(whole.replace(b"Lavf", b"caf\xe9"))
    assert read_audio(tmp_path / "a.wav", RATE_HZ).size == RATE_HZ


def read(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    return read_audio(tmp_path / "a", RATE_HZ)


def click_s(samples):
    return np.flatnonzero(abs(samples) > 0.4)[0] / RATE_HZ


@pytest.mark.parametrize(
    ("form", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("mp3", "libmp3lame"),
        ("mp4", "aac"),
        ("matroska", "aac"),
        ("mpegts", "mp2"),
        ("ogg", "libopus"),
    ],
)
def test_an_ordinary_file_gives_just_what_ffmpeg_decodes(tmp_path, caplog, form, codec):
    rate_hz = 48000 if codec == "libopus" else 44100
    path = tmp_path / "a"
    path.write_bytes(encode(noise(3, rate_hz=rate_hz), form, codec, rate_hz=rate_hz))
    to_float = av.AudioResampler("flt")
    with av.open(path) as container:
        frames = [to_float.resample(frame)[0] for frame in container.decode(audio=0)]
    expected = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    np.testing.assert_array_equal(read_audio(path, rate_hz), expected)
    assert not caplog.text


@pytest.mark.parametrize("form", ["mp4", "matroska", "mpegts"])
def test_audio_that_starts_after_the_video_keeps_its_time(tmp_path, caplog, form):
    content = encode(noise(2, 1), form, "aac", retime=lambda s: s + 5, keyframe=32)
    assert click_s(read(tmp_path, content)) == pytest.approx(6, abs=0.01)
    assert not caplog.text


@pytest.mark.parametrize("form", ["mp4", "matroska", "mpegts"])
def test_a_hole_in_the_timestamps_is_silence_and_a_warning(tmp_path, caplog, form):
    whole = read(tmp_path, encode(noise(6, 5), form, "mp2" if form == "mpegts" else "aac"))
    content = encode(
        noise(6, 5),
        form,
        "mp2" if form == "mpegts" else "aac",
        retime=lambda s: None if 1 < s < 3.5 else s,
    )
    assert click_s(read(tmp_path, content)) == pytest.approx(click_s(whole), abs=0.002)
    assert "of audio is missing, first at 1." in caplog.text


def test_a_flac_file_with_its_middle_wiped_keeps_its_timing(tmp_path, caplog):
    content = bytearray(encode(noise(10, 9), "flac", "flac"))
    content[len(content) // 2 : len(content) // 2 + 30000] = bytes(30000)
    assert click_s(read(tmp_path, content)[8 * RATE_HZ :]) == 1
    assert "of audio is missing" in caplog.text


def test_absurd_jumps_in_the_timestamps_are_left_out(tmp_path, caplog):
    content = encode(noise(2), "matroska", "aac", retime=lambda s: s + 10**6 if s > 1 else s)
    assert read(tmp_path, content).size < 2.2 * RATE_HZ
    assert "jump too far" in caplog.text


def test_many_long_holes_add_up_to_a_bounded_silence(tmp_path):
    (tmp_path / "a").write_bytes(encode(noise(9), "matroska", "aac", retime=lambda s: s * 10**4))
    assert sum(block.size for block in read_blocks(tmp_path / "a", 1000)) < 3700 * 1000


def test_one_wrong_timestamp_moves_nothing(tmp_path, caplog):
    content = bytearray(encode(noise(3, 2), "flv", "aac"))
    expected = read(tmp_path, content)
    with av.open(tmp_path / "a") as container:
        tag = list(container.demux())[10].pos
    content[tag + 4 : tag + 7] = (20_000).to_bytes(3)
    np.testing.assert_array_equal(read(tmp_path, content), expected)


@pytest.mark.parametrize("stale_riff_too", [True, False])
def test_a_wav_file_is_read_beyond_a_stale_length(tmp_path, stale_riff_too):
    content = bytearray(encode(noise(4), "wav", "pcm_s16le"))
    expected = read(tmp_path, content)
    data = content.index(b"data")
    struct.pack_into("<I", content, data + 4, 2 * RATE_HZ)
    if stale_riff_too:
        struct.pack_into("<I", content, 4, data + 2 * RATE_HZ)
    np.testing.assert_array_equal(read(tmp_path, content), expected)
    assert probe(tmp_path / "a").length_s == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("tag", [b"LIST" + struct.pack("<I", 9000), b"ID3\3\0\0\0\0"])
def test_what_follows_a_wav_files_audio_is_not_heard(tmp_path, tag):
    content = encode(noise(1), "wav", "pcm_s16le") + tag + bytes(9000)
    assert read(tmp_path, content).size == RATE_HZ


@pytest.mark.parametrize(
    "links",
    [
        [("libopus", 48000, 1), ("libopus", 48000, 2), ("libopus", 48000, 1)],
        [("libopus", 48000, 1), ("libopus", 48000, 1), ("libopus", 48000, 2)],
        [("vorbis", 44100, 2), ("vorbis", 22050, 2), ("libopus", 48000, 1)],
    ],
)
def test_chained_ogg_streams_are_all_read(tmp_path, caplog, links):
    content = b""
    for codec, rate_hz, n_channels in links:
        samples = np.column_stack([noise(2, rate_hz=rate_hz)] * n_channels)
        content += encode(samples, "ogg", codec, rate_hz=rate_hz)
    assert read(tmp_path, content).size / RATE_HZ == pytest.approx(6, abs=0.1)
    assert not caplog.text


@pytest.mark.parametrize(("first", "second"), [("aac", "mp2"), ("mp2", "aac"), ("aac", "ac3")])
def test_a_file_may_change_codec_on_the_way(tmp_path, first, second):
    content = encode(noise(3, rate_hz=32000), "mpegts", first, rate_hz=32000)
    content += encode(noise(3, 2, 32000), "mpegts", second, rate_hz=32000)
    samples = read(tmp_path, content)
    assert samples.size / RATE_HZ == pytest.approx(6, abs=0.2)
    assert click_s(samples) == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize(
    ("form", "codec"),
    [("wav", f"pcm_{kind}") for kind in ("u8", "s16le", "s24le", "s64le", "f32le", "f64le")]
    + [("wav", "adpcm_ima_wav"), ("ipod", "alac"), ("mp3", "libmp3lame")],
)
def test_each_sample_format_gives_the_floats_that_ffmpeg_does(tmp_path, form, codec):
    path = tmp_path / "a"
    path.write_bytes(encode(10 * np.column_stack([noise(5), noise(5, seed=1)]), form, codec))
    to_float = av.AudioResampler("fltp")
    with av.open(path) as container:
        frames = [to_float.resample(frame)[0] for frame in container.decode(audio=0)]
    expected = np.concatenate([frame.to_ndarray()[1] for frame in frames])
    np.testing.assert_array_equal(np.concatenate(list(read_blocks(path, RATE_HZ, 2))), expected)


def test_a_codec_that_poses_as_pcm_in_a_wav_file_is_decoded(tmp_path):
    samples = np.column_stack([noise(2, 1, 44100)] * 2)
    wav = encode(samples, "wav", "pcm_s16le", rate_hz=44100)
    bursts = encode(samples, "spdif", "ac3", rate_hz=44100)
    header = wav[: wav.index(b"data") + 4] + struct.pack("<I", len(bursts))
    assert click_s(read(tmp_path, header + bursts)) == pytest.approx(1, abs=0.01)


def test_reading_ahead_gives_the_same_samples_and_leaves_no_thread(tmp_path):
    expected = read(tmp_path, encode(noise(150), "wav", "pcm_s16le"))
    threads = set(threading.enumerate())
    blocks = list(read_blocks_ahead(tmp_path / "a", RATE_HZ))
    np.testing.assert_array_equal(np.concatenate(blocks), expected)
    unfinished = read_blocks_ahead(tmp_path / "a", RATE_HZ)
    next(unfinished)
    unfinished.close()
    assert set(threading.enumerate()) <= threads


def test_reading_ahead_gives_the_audio_before_an_error(tmp_path):
    content = encode(np.column_stack([noise(9)] * 2), "ogg", "vorbis")
    (tmp_path / "a").write_bytes(
        content + encode(noise(1, rate_hz=500), "ogg", "flac", rate_hz=500)
    )
    blocks = read_blocks_ahead(tmp_path / "a", RATE_HZ)
    assert next(blocks).size / RATE_HZ == pytest.approx(9, abs=0.1)
    with pytest.raises(AedstreamError, match="the sample rate is 500 Hz"):
        next(blocks)


def test_a_pipe_is_heard_as_its_audio_comes(tmp_path, model):
    content = encode(noise(20), "wav", "pcm_s16le")
    os.mkfifo(tmp_path / "pipe")
    has_block = threading.Event()
    was_in_time = []

    def write():
        with open(tmp_path / "pipe", "wb") as pipe:
            pipe.write(content[:-100])
            was_in_time.append(has_block.wait(30))
            pipe.write(content[-100:])

    threading.Thread(target=write, daemon=True).start()
    detector = Detector(model)
    sizes = []
    detector.watch(lambda steps, _: (has_block.set(), sizes.append(steps.size)))
    detector.hear(tmp_path / "pipe")
    assert was_in_time == [True]
    assert sum(sizes) == 20 * RATE_HZ


def test_ffmpeg_is_not_loaded_until_a_file_is_read():
    program = "import sys, aedstream.detector.detector; sys.exit('av' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
