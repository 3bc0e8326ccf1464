import numpy as np
import pytest
from scipy import signal

from aedstream.sources.files import find_audio, read_audio
from tests.helpers import RATE_HZ, write_audio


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
