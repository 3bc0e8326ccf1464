import io
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aedstream import AedstreamError
from aedstream.labels import writers
from aedstream.labels.label_files import read_table
from aedstream.labels.spans import Span

CLEAN = "filename\tonset\toffset\tevent_label\na.wav\t1.5\t62.25\tTür\nb.wav\t\t\t\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.tsv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.tsv")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding(tmp_path, encoding):
    assert read(tmp_path, "\ufeff" + CLEAN.replace("\n", "\r\n"), encoding) == read(tmp_path, CLEAN)


def test_an_unmarked_code_page_is_not_guessed(tmp_path):
    with pytest.raises(AedstreamError, match="save it as UTF-8"):
        read(tmp_path, CLEAN, "cp1252")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\t", ","),
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.replace("\t", ";").replace("1.5", "1,5").replace("62.25", "62,25"),
        CLEAN.replace("62.25", "1:02.25"),
        "My recordings\n\n" + CLEAN.replace("\n", "\n\t\t\t\n\n"),
        'Event Label,"File",End (s),note,Onset\n Tür ,a.wav,62.25,"x,y",1.5\n,b.wav\n',
    ],
)
def test_a_table_as_people_save_it_reads_the_same(tmp_path, text):
    assert read(tmp_path, text) == {"a.wav": [Span(1.5, 62.25, "Tür")], "b.wav": []}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("62.25", "1", "line 2: the offset 1 is before"),
        ("1.5", "nan", "line 2: 'nan' is not a time"),
        ("1.5", "-1", "line 2: '-1' is not a time"),
        ("62.25", "1e99", "line 2: '1e99' is not a time"),
        ("Tür", "", "line 2: no row has a label"),
        ("a.wav", "", "line 2: the filename is missing"),
        ("onset", "when", "line 1: no header row"),
    ],
)
def test_a_bad_row_is_named(tmp_path, old, new, words):
    with pytest.raises(AedstreamError, match=words):
        read(tmp_path, CLEAN.replace(old, new))


def test_awkward_labels_are_no_formulas_and_read_back(tmp_path):
    spans = [Span(1, 2, "=1+1"), Span(3, 4, 'tab\tand "quote"')]
    out = io.StringIO()
    writers.write_tsv_header(out)
    writers.write_tsv(out, "a.wav", spans)
    assert "\t=" not in out.getvalue()
    assert read(tmp_path, out.getvalue()) == {"a.wav": spans}


RAVEN = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tCall\n"
)


@pytest.mark.parametrize(
    "text",
    [
        "1.5\t62.25\tTür\n",
        "\ufeffMy labels\r\n\r\n1,5\t62,25\tTür\r\n\\\t300.0\t900.0\r\n",
        "1,5;1:02,25;Tür",
        "Start [s],Length [s],Class\n0:01.5,60.75,Tür",
        "start_s,end_s,label,species\n1.5,62.25,Tür,other",
        RAVEN
        + "".join(f"1\t{view} 1\t1\t1.5\t62.25\t0\t9\tTür\n" for view in ("Waveform", "Spec")),
    ],
    ids=["Audacity", "with frequencies", "no header", "lengths", "two candidates", "Raven"],
)
def test_a_table_for_one_recording(tmp_path, text):
    assert read(tmp_path, text) == {"": [Span(1.5, 62.25, "Tür")]}


@pytest.mark.parametrize(
    "text",
    [
        ";; a comment\nSPEAKER a 1 1.5  60.75 <NA> <NA> Tür <NA> <NA>\n",
        "a\tstreet\t1.5\t62.25\tTür\tmixture\ta\n",
        "View,Begin Time (s),End Time (s),Begin File,File Offset (s),Annotation\n"
        "S,101.5,162.25,a,1.5,Tür",
    ],
    ids=["RTTM", "TUT", "Raven over many files"],
)
def test_other_tables_that_name_their_files(tmp_path, text):
    assert read(tmp_path, text) == {"a": [Span(1.5, 62.25, "Tür")]}


def test_an_unclear_label_column_must_be_named(tmp_path):
    with pytest.raises(AedstreamError, match="--label-column with Who, Call"):
        read(tmp_path, "start,end,Who,Call\n1,2,owl,hoot")
    assert read_table(tmp_path / "t.tsv", "call") == {"": [Span(1, 2, "hoot")]}


@given(st.lists(st.sampled_from([*'\t,;\n"\\:.1e-\0é', "onset", "end", "label", "SPEAKER a 1 2 "])))
def test_any_text_is_read_or_refused_in_one_line(tmp_path_factory, parts):
    with suppress(AedstreamError):
        table = read(tmp_path_factory.mktemp("t"), "".join(parts))
        assert all(span.onset_s <= span.offset_s for spans in table.values() for span in spans)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffTime(Seconds),Length(Seconds),Label(string),Confidence(double)\r\n1.5,60.75,Tür,1\r\n",
        "Start (ms),End [msec],Label\n1500,62250,Tür",
        "onset_s,duration_ms,label\n1.5,60750,Tür",
        "start_ms,start_s,end_ms,end_s,label\n1500,1.5,62250,62.25,Tür",
        "Start (min),End (hh:mm:ss),Label\n0.025,0:01:02.25,Tür",
        "segment_id,start_time_seconds,end_time_seconds,label\n7,1.5,62.25,Tür",
        "Start (s),End (s),Scientific name,Common name,Confidence\n1.5,62.25,Porta,Tür,0.9",
        "View,Begin Time (s),End Time (s),Peak Freq (Hz),Energy (dB FS),Begin Date,Call\n"
        "S,1.5,62.25,900,-3,2027/1/2,Tür",
    ],
)
def test_a_header_may_give_units_types_and_measurements(tmp_path, text):
    assert read(tmp_path, text) == {"": [Span(1.5, 62.25, "Tür")]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Start (samples),End (samples),Label\n16000,32000,x", "in seconds"),
        ("Start (ms);End (ms);Label\n1,500;2,500;x", "line 2: the comma in '1,500'"),
        ("SPEAKER a 1 1 2 <NA> <NA> x\nSPEAKR a 1 4 2 <NA> <NA> x", "line 2: not an RTTM line"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, text, words):
    with pytest.raises(AedstreamError, match=words):
        read(tmp_path, text)


@pytest.mark.parametrize("header", ["", "start\tend\tlabel\n"])
def test_rows_without_a_label_are_left_out_with_one_warning(tmp_path, caplog, header):
    table = read(tmp_path, header + "0\t1\t\n1\t2\tcry\n6\t6.5\n9\t10\tknock\n")
    assert table == {"": [Span(1, 2, "cry"), Span(9, 10, "knock")]}
    (message,) = caplog.messages
    assert f"line {2 if header else 1} has no label, and was left out, like 1 more" in message


def test_rttm_with_every_kind_of_line(tmp_path):
    lines = [";; a comment, with, commas"] * 30
    lines += ["SPKR-INFO a 1 <NA> <NA> <NA> adult_male Jo <NA>"] * 30
    lines += [
        "SPEAKER a 1 1.5 2 <NA> <NA> Jo <NA>",
        "LEXEME a 1 1.5 0.2 well lex Jo 0.9",
        " SPEAKER\ta\t1\t4\t1\t<NA>\t<NA>\tJo Ann\t<NA>\t<NA>",
        "SPEAKER b 1 0 1 <NA> <NA> <NA> <NA> <NA>",
        "NOSCORE c 1 0 9 <NA> <NA> <NA> <NA>",
    ]
    assert read(tmp_path, "\n".join(lines)) == {
        "a": [Span(1.5, 3.5, "Jo"), Span(4, 5, "Jo Ann")],
        "b": [Span(0, 1, "speech")],
        "c": [],
    }


def test_an_audioset_id_that_a_spreadsheet_spoiled_is_no_other_clip(tmp_path):
    header = "segment_id,start_time_seconds,end_time_seconds,label\n"
    assert list(read(tmp_path, header + "#NAME?,1,2,/m/05tny_")) == ["#NAME?"]
    with pytest.raises(AedstreamError, match="line 3: the segment id"):
        read(tmp_path, header + "abcdefghijk_0,1,2,Bark\n#NAME?,1,2,Bark")
