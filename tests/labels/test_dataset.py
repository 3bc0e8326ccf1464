import wave

import pytest

from aedstream import AedstreamError
from aedstream.labels.dataset import choose, folder_for, read_dataset, read_estimate
from aedstream.labels.spans import Span


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def summary(recordings):
    return {r.path.name: r.label or r.spans for r in recordings}


def test_a_folder_for_each_label_with_stray_files(tmp_path):
    names = "Türe/a.WAV", "Background/b.mp3", "Türe/.DS_Store", "__MACOSX/Türe/a.wav", "notes.txt"
    found = read_dataset(make(tmp_path, dict.fromkeys(names, "taken in 2027, at home")))
    assert summary(found) == {"a.WAV": "Türe", "b.mp3": "background"}


def test_label_files_beside_their_recordings(tmp_path):
    files = {
        "a.txt": "1\t2\towl",
        "b.Table.1.selections.txt": "View\tBegin Time (s)\tEnd Time (s)\tX",
    }
    found = read_dataset(make(tmp_path, files | dict.fromkeys(["a.wav", "b.wav", "c.wav"], "")))
    assert summary(found) == {"a.wav": [Span(1, 2, "owl")], "b.wav": [], "c.wav": None}
    assert summary(read_dataset(tmp_path / "a.wav")) == {"a.wav": [Span(1, 2, "owl")]}


@pytest.mark.parametrize("with_meta", [True, False])
def test_tut_sound_events_2017_with_its_folds(tmp_path, with_meta):
    rows = {
        n: f"audio/street/{n}.wav\tstreet\t1.0\t2.5\tpeople walking\tmixture\t{n}\n" for n in "ab"
    }
    files = {f"audio/street/{n}.wav": "" for n in rows} | {
        "README.txt": "TUT Sound events 2017\n",
        "meta/street/a.ann": rows["a"],
        "meta/street/b.ann": "1.0\t2.5\tpeople walking\n",
        "evaluation_setup/street_fold1_train.txt": rows["a"] * 1,
        "evaluation_setup/street_fold1_test.txt": "audio/street/b.wav\tstreet\n",
        "evaluation_setup/street_fold1_evaluate.txt": rows["b"],
    }
    found = read_dataset(
        make(tmp_path, files | {"meta.txt": rows["a"] + rows["b"]} if with_meta else files)
    )
    for name, part in (("a", "train"), ("b", "test"), ("b", "evaluate")):
        chosen = choose(found, tmp_path / f"evaluation_setup/street_fold1_{part}.txt", "train")
        assert summary(chosen) == {f"{name}.wav": [Span(1, 2.5, "people walking")]}


def test_one_split_file_can_hold_both_parts(tmp_path):
    make(
        tmp_path,
        {"d/x/a.wav": "", "d/y/a.wav": "", "s.csv": "File;Set\nx/a.wav;Train\n\ny\\a;test"},
    )
    found = read_dataset(tmp_path / "d")
    assert [choose(found, tmp_path / "s.csv", part)[0].label for part in ("train", "test")] == [
        "x",
        "y",
    ]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {"all.csv": "file,start,end,label\na.wav,1,2,x\ngone.wav,1,2,x"},
            "all.csv, line 3: 'gone.wav'",
        ),
        ({"a.txt": "\n3\t2\tx"}, "a.txt, line 2: the offset"),
        ({"b.txt": "1\t2\tx"}, "b.txt: no recording has this name"),
        ({"a.txt": "1\t2\tx", "found.tsv": "a.wav\t1.1\t2\tx"}, "a.txt, line 1 gives other times"),
        (
            {
                "a.txt": "".join(f"{second}\t{second + 1}\tx\n" for second in range(50)),
                "found.tsv": "a.wav\t1.1\t2\tx",
            },
            "a.txt, line 1 gives other times",
        ),
        ({}, "no labelled audio"),
    ],
)
def test_a_mistake_is_named(tmp_path, files, words):
    with pytest.raises(AedstreamError, match=words):
        read_dataset(make(tmp_path, files | {"a.wav": ""}))


@pytest.mark.parametrize("label", ["..", "../x", "/etc", "50% a\\b", ".hidden"])
def test_any_label_is_one_folder_that_reads_back(tmp_path, label):
    folder = folder_for(tmp_path, label)
    assert folder.resolve().parent == tmp_path
    make(folder, {"a.wav": ""})
    assert read_dataset(tmp_path)[0].label == label


COMBINED_RAVEN = (
    "Selection\tView\tBegin Time (s)\tEnd Time (s)\tCommon Name\tSpecies Code\tConfidence\t"
    "Begin Path\tFile Offset (s)\n"
    "1\tSpectrogram 1\t9.2\t9.8\tknock\tk\t0.9\tC:\\rec\\a.wav\t9.2\n"
    "2\tSpectrogram 1\t21.2\t21.8\tknock\tk\t0.9\tC:\\rec\\b.wav\t9.2\n"
)


@pytest.mark.parametrize("audio", [["a.wav", "b.wav"], []])
@pytest.mark.parametrize("given", ["", "all.txt"])
def test_one_raven_table_for_files_on_another_machine(tmp_path, audio, given):
    make(tmp_path, {"all.txt": COMBINED_RAVEN} | dict.fromkeys(audio, ""))
    found = read_dataset(tmp_path / given, estimate=None if audio else tmp_path / "found.tsv")
    knock = [Span(9.2, 9.8, "knock")]
    assert summary(found) == {"a.wav": knock, "b.wav": knock}


@pytest.mark.parametrize("name", ["a.label", "Live-Labeling.label"])
def test_a_label_suffix(tmp_path, name):
    text = "Time(Seconds),Length(Seconds),Label(string)\n1,2,cry"
    make(tmp_path, {f"one/{name}": text, "one/a.wav": ""})
    for data in (tmp_path, tmp_path / "one/a.wav"):
        assert summary(read_dataset(data)) == {"a.wav": [Span(1, 3, "cry")]}


def turn(file_id):
    return f"SPEAKER {file_id} 1 1 2 <NA> <NA> Jo <NA> <NA>\n"


JO = [Span(1, 3, "Jo")]


def test_rttm_ids_find_their_recordings(tmp_path, caplog):
    files = {"all.rttm": turn("ES2004a") + turn("b.1"), "c.rttm": turn("waveform")}
    audio = ["audio/ES2004a.Mix-Headset.wav", "audio/b.1.flac", "c.wav"]
    found = read_dataset(make(tmp_path, files | dict.fromkeys(audio, "")))
    assert [recording.spans for recording in found] == [JO] * 3
    assert "there is no 'waveform', so these labels go to c.wav" in caplog.text


def test_a_recording_given_alone_does_not_bring_its_neighbours(tmp_path):
    make(tmp_path, {"a.rttm": turn("a"), "a.wav": "", "b.rttm": turn("b"), "b.wav": ""})
    assert summary(read_dataset(tmp_path / "a.wav")) == {"a.wav": JO}


def test_a_folder_of_rttm_is_scored_without_audio(tmp_path):
    files = {"true/a.rttm": turn("a"), "true/b.rttm": turn("b"), "found.tsv": "b.wav\t1\t3\tJo"}
    make(tmp_path, files)
    recordings = read_dataset(tmp_path / "true", estimate=tmp_path / "found.tsv")
    assert summary(recordings) == {"a": JO, "b": JO}
    found = read_estimate(tmp_path / "found.tsv", tmp_path / "true", recordings)
    assert found == {recordings[1].path: JO}


STRONG = "segment_id\tstart_time_seconds\tend_time_seconds\tlabel\n"
BARK = "-a_defghijk_30000\t2.627\t7.237\t/m/05tny_\n"
AUDIOSET = {
    "meta/audioset_eval_strong.tsv": STRONG + BARK + "vanished000_0\t0\t1\t/m/05tny_\n",
    "meta/audioset_eval_strong_framed_posneg.tsv": STRONG.replace("\n", "\tpresent\n")
    + "-a_defghijk_30000\t0\t0.96\t/m/05tny_\tNOT_PRESENT\n",
    "meta/mid_to_display_name.tsv": "/m/05tny_\tBark\n/t/dd00002\tBaby cry, infant cry\n",
}


def write_silence(path, seconds):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(2 * 8000 * seconds))


@pytest.mark.parametrize(
    "stem", ["-a_defghijk_30000", "Y-a_defghijk_30.000_40.000", "Y-a_defghijk", "-a_defghijk"]
)
def test_audioset_with_the_clips_that_could_be_downloaded(tmp_path, caplog, stem):
    data = make(tmp_path / "data", AUDIOSET)
    write_silence(data / f"{stem}.wav", 10)
    estimate = make(tmp_path, {"found.tsv": BARK}) / "found.tsv"
    recordings = read_dataset(data)
    bark = [Span(2.627, 7.237, "Bark")]
    assert summary(recordings) == {f"{stem}.wav": bark}
    assert "1 of its 2 clips, such as vanished000_0, have no audio" in caplog.text
    assert read_estimate(estimate, data, recordings) == {recordings[0].path: bark}


@pytest.mark.parametrize(
    ("name", "words"), [("-a_defghijk.wav", "longer than the clip"), ("a.wav", "no clip is named")]
)
def test_audioset_with_other_audio_than_its_clips(tmp_path, name, words):
    write_silence(make(tmp_path, AUDIOSET) / name, 60)
    with pytest.raises(AedstreamError, match=words):
        read_dataset(tmp_path)


def test_audioset_without_its_list_of_names_says_so(tmp_path, caplog):
    make(tmp_path, {"strong.tsv": STRONG + BARK, "-a_defghijk_30000.flac": ""})
    assert read_dataset(tmp_path)[0].spans == [Span(2.627, 7.237, "/m/05tny_")]
    assert "put AudioSet's mid_to_display_name.tsv in" in caplog.text
