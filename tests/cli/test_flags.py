"""How flags combine with a settings file, and paths that name nothing."""

import stat
from dataclasses import replace

import pytest

from aedstream import AedstreamError
from aedstream.cli import listen
from aedstream.daemon.config import load_config
from aedstream.messages.sockets import read_key
from aedstream.sinks.terminal import describe
from tests.helpers import EVENT, STATUS, assert_one_line_error

HALL = '[[sources]]\nname = "hall"\ndevice = "USB"\nwait = false\n'
PIPE = '[[sources]]\ninput = "-"\n'


@pytest.fixture
def load(tmp_path):
    """The settings that `listen --config` would run with."""

    def load(text, flags):
        (tmp_path / "a.toml").write_text(text)
        with listen.command.make_context("listen", flags.split()) as context:
            given = dict(context.params)
            del given["config"], given["form"]
            return load_config(tmp_path / "a.toml", listen._as_settings(given))

    return load


def test_source_flags_change_the_files_source_and_add_none(load):
    (source,) = load(HALL, "--wait --channel 2 --name attic").sources
    assert (source.device, source.wait, source.channel, source.name) == ("USB", True, 2, "attic")


def test_source_flags_stay_with_a_source_from_the_flags(load):
    hall, added = load(HALL, "--device Yeti --channel 2 --name attic").sources
    assert (hall.name, hall.channel) == ("hall", None)
    assert (added.name, added.channel, added.wait) == ("attic", 2, False)


@pytest.mark.parametrize("more", ["", "--device Yeti"])
def test_raw_pcm_flags_reach_the_files_standard_input(load, more):
    pipe = load(PIPE, f"--rate 8000 --channels 2 --sample-format f32le {more}").sources[0]
    assert (pipe.sample_rate_hz, pipe.channels, pipe.sample_format) == (8000, 2, "f32le")


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (HALL + PIPE, "--name attic", "any of the file's 2 sources"),
        (HALL, "--name a --name b", "more names"),
        (HALL, "--rate 8000", "--input -"),
        ("", "--channels 2", "--input -"),
        (HALL, "--channel 0", "channel"),
        (HALL, "--clips dog_bark", "add --store"),
    ],
)
def test_a_flag_that_fits_nothing_is_refused(load, text, flags, words):
    with pytest.raises(AedstreamError, match=words):
        load(text, flags)


@pytest.mark.parametrize(
    ("key", "flag"), [("sensitivity", "--sensitivity"), ("merge_gap_s", "--merge-gap")]
)
@pytest.mark.parametrize(
    ("in_file", "merged"),
    [
        ("0.7", {"*": 0.7, "cough": 0.3}),
        ("1", {"*": 1, "cough": 0.3}),
        ("{knock = 0.9, cough = 0.8}", {"knock": 0.9, "cough": 0.3}),
    ],
)
def test_a_flag_for_one_label_leaves_the_others_as_in_the_file(load, key, flag, in_file, merged):
    setting = f"{key} = {in_file}\n"
    for text in (setting + HALL, HALL + setting, f"{key} = 0.1\n" + HALL + setting):
        assert getattr(load(text, f"{flag} cough=0.3").sources[0], key) == merged


def test_flags_for_outputs_keep_the_rest_of_the_files(load):
    text = 'store = {path = "/events", max_mb = 5}\nwebhooks = [{url = "http://a", labels = ["x"]}]'
    config = load(text, "--clips knock --webhook http://a --webhook http://b")
    assert (config.store.max_mb, config.store.clips) == (5, ("knock",))
    hooks = [(hook.url, hook.labels) for hook in config.webhooks]
    assert hooks == [("http://a", ("x",)), ("http://b", None)]


@pytest.mark.parametrize(
    ("url", "is_kept"),
    [("mqtt://me@home:1884", True), ("mqtt://me@elsewhere", False), ("mqtt://me:new@home", False)],
)
def test_the_files_password_goes_only_to_the_files_broker(load, url, is_kept):
    text = 'mqtt = {url = "mqtt://me@home", password_file = "password", node = "hall"}'
    mqtt = load(text, f"--mqtt {url}").mqtt
    assert (mqtt.url, mqtt.node, bool(mqtt.password_file)) == (url, "hall", is_kept)


@pytest.mark.parametrize(
    "command",
    [
        "bench --input",
        "compile",
        "detect",
        "detect a.wav --plot",
        "detect a.wav --resume",
        "evaluate",
        "evaluate . --estimate",
        "info",
        "keys",
        "listen --config",
        "listen --model",
        "listen --store",
        "record dog -o",
        "subscribe --resume",
        "train . -o",
        "train -o my.aed",
    ],
)
def test_an_empty_path_is_one_line_and_never_the_current_folder(run_here, tmp_path, command):
    assert_one_line_error(run_here(*command.split(), ""), "is empty")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flag", ["--device", "--input"])
def test_an_empty_source_is_never_the_default_microphone(run_here, flag):
    assert_one_line_error(run_here("record", "dog", flag, ""), flag.strip("-"), "length")


@pytest.mark.parametrize("name", [".", "..", "keys/"])
def test_keys_need_a_name(run_here, tmp_path, name):
    assert_one_line_error(run_here("keys", name), "give a name")
    assert not list(tmp_path.iterdir())


def test_keys_are_private_and_overwrite_nothing(run_here, tmp_path):
    assert run_here("keys", "hall").stdout.split() == ["hall.key", "hall.key_secret"]
    keys = read_key("hall.key_secret", secret=True)
    assert read_key("hall.key")[0] == keys[0]
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"hall.key": 0o644, "hall.key_secret": 0o600}
    assert_one_line_error(run_here("keys", "hall"), "exists")
    assert read_key("hall.key_secret", secret=True) == keys


def test_a_line_says_why_an_event_or_a_source_ended():
    assert "(lost)" in describe(replace(EVENT, phase="end", offset=13.0, reason="lost"))
    status = replace(STATUS, state="ended")
    assert describe(status).endswith("status ended, 0 s dropped  hall")
