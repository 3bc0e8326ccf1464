"""The Teach view's sections that discover sounds and tune a room."""

import json
import signal
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from playwright.sync_api import expect

from aedstream.model.file import BUILT_IN
from aedstream.sinks.store import Clip
from aedstream.sources.files import read_audio
from tests.helpers import EVENT, PATIENCE_S, RATE_HZ, TINY_MODEL, as_pcm, wait_for, write_audio
from tests.sinks.stores import running
from tests.training.clips import MAKERS, recording
from tests.web.test_home_logic import KNOCKS
from tests.web.usability import DESKTOP, assert_usable, tab_to


def fill_store(folder):
    """Six unnamed rasps, and six chimes heard as a doorbell, just after 07:00 in India."""
    samples, spans = recording(np.random.default_rng(0), [*MAKERS] * 6)
    yesterday = datetime.now(ZoneInfo("Asia/Kolkata")) - timedelta(days=1)
    began = yesterday.replace(hour=7, minute=5)
    with running(folder) as store:
        for number, span in enumerate(spans):
            first_s = max(0, span.onset_s - 4)
            piece = samples[round(first_s * RATE_HZ) : round((span.offset_s + 0.7) * RATE_HZ)]
            wav = write_audio(folder.with_name("clip.wav"), piece).read_bytes()
            label = "sound" if span.label == "rasp" else "doorbell"
            time = began + timedelta(seconds=span.onset_s)
            start = replace(EVENT, id=number, label=label, onset=span.onset_s, time=time)
            store.add(start)
            end = replace(start, phase="end", offset=span.offset_s)
            store.add(end, Clip(first_s, lambda wav=wav: wav))
        wait_for(lambda: store.position == 2 * len(spans))


def children_of(hall):
    threads = Path(f"/proc/{hall.daemon.pid}/task").glob("*/children")
    return [int(pid) for thread in threads for pid in thread.read_text().split()]


def stop_while_a_job_runs(hall):
    (job,) = wait_for(lambda: children_of(hall))
    hall.daemon.terminate()
    hall.daemon.stdin.close()  # or a source that is waiting for audio would delay the stop
    assert hall.daemon.wait(PATIENCE_S) == 0
    assert not Path(f"/proc/{job}").exists()


def test_groups_are_found_answered_and_remembered(served, open_page, tmp_path):
    store = tmp_path / "store"
    fill_store(store)
    hall = served(model=BUILT_IN)
    page = open_page(hall.url + "/#teach")
    other = open_page(hall.url + "/#teach", DESKTOP, zone="UTC")
    section = page.locator("#discover")
    expect(section).to_contain_text("may hold speech")
    section.get_by_role("button", name="Keep unnamed sounds").click()
    expect(other.locator("#discover .search")).to_be_visible()
    expect(other.locator("#discover")).not_to_contain_text("may hold speech")
    assert "sound" in hall.ask("/api/sources")[1]["sources"][0]["labels"]

    section.get_by_role("button", name="Look for groups").dblclick()
    expect(other.locator("#discover")).to_contain_text("Comparing the clips")
    assert hall.ask("/api/groups/search", {"again": True})[0] == 200
    assert len(wait_for(lambda: children_of(hall))) == 1
    rasps, chimes = section.locator(".group").nth(0), section.locator(".group").nth(1)
    expect(rasps).to_contain_text("Sound 1: not known 6 times")
    expect(rasps).to_contain_text("Mostly 07:00 to 08:00")
    expect(other.locator(".group").nth(0)).to_contain_text("Mostly 01:00 to 02:00")
    expect(chimes).to_contain_text("heard as doorbell")
    assert_usable(page)
    status, wav = hall.ask("/" + rasps.locator("play-button").first.get_attribute("src"))
    assert (status, wav[:4]) == (200, b"RIFF")
    assert len(wav) < 2 * 3 * RATE_HZ  # without the sound before it, which its clip holds too

    tab_to(page, rasps.get_by_role("button", name="Name it"))
    page.keyboard.press("Enter")
    page.get_by_role("dialog").get_by_label("Name").fill("<b>saw")
    page.keyboard.press("Enter")
    expect(other.locator(".group").nth(0)).to_contain_text("Sound 1: <b>saw 6 examples saved")
    expect(rasps).to_be_focused()
    examples = list(store.glob("corrections/*/*"))
    assert {path.name for path in examples} == {f"9f2c-{n}.wav" for n in range(1, 12, 2)}
    for path in examples:
        level = np.abs(read_audio(path, RATE_HZ))
        assert level[: RATE_HZ // 4].max() < 0.02 < level.max()  # the room, and then the sound
    chimes.get_by_role("button", name="Not “Doorbell”").click()
    expect(chimes).to_contain_text("6 examples saved")
    assert len(list(store.glob("corrections/not_doorbell/*"))) == 6
    chimes.get_by_role("button", name="Undo").click()
    expect(chimes.get_by_role("button", name="Ignore")).to_be_visible()
    hall.ask("/api/groups/" + chimes.get_attribute("id").split("-")[1], {"answer": "ignore"})
    expect(chimes).to_contain_text("ignored")
    assert not list(store.glob("corrections/not_doorbell/*"))

    named, ignored = hall.ask("/api/groups")[1]["groups"]
    for label, expected in (("<b>saw", 200), ("other", 400), ("smoke alarm", 400), (" ", 400)):
        body = {"answer": "name", "label": label}
        assert hall.ask(f"/api/groups/{named['id']}", body)[0] == expected
    assert hall.ask(f"/api/groups/{ignored['id']}", {"answer": "deny", "label": "siren"})[0] == 400

    hall.ask("/api/groups/search", {"again": True})
    stop_while_a_job_runs(hall)
    hall = served(model=BUILT_IN)
    assert hall.ask("/api/groups")[1]["groups"] == [named, ignored]

    hall.ask(f"/api/events/{named['typical'][0]}/delete", {"now": True})
    groups = hall.ask("/api/groups")[1]["groups"]
    assert [(group["count"], group["n_examples"]) for group in groups] == [(5, 5), (6, 0)]
    assert f"[{named['typical'][0]}," not in (store / "groups.json").read_text()
    hall.ask("/api/labels/delete", {"label": "<b>saw"})
    assert hall.ask("/api/groups")[1]["groups"][0]["name"] is None
    assert "saw" not in (store / "groups.json").read_text()


def test_a_room_is_tuned_from_its_live_audio(served, open_page, tmp_path):
    model = tmp_path / "model.aed"
    model.write_bytes(TINY_MODEL.read_bytes())
    hall = served("--clips", "none", model=model)
    hall.stall()
    page = open_page(hall.url + "/#teach")
    section = page.locator("#tune")
    expect(section).to_contain_text("counts as a false alarm")
    start = section.get_by_role("button", name="Start listening")
    tab_to(page, start)
    expect(start).to_be_enabled()
    page.keyboard.press("Enter")
    expect(section).to_contain_text("under a minute of 3 hours")
    expect(section).to_contain_text("Paused: hall is giving no audio")
    assert hall.ask("/api/tuning", {"source": "hall", "hours": 1})[1]["wanted_s"] == 3 * 3600
    knocks, _ = recording(np.random.default_rng(0), ["knock"] * 20, KNOCKS)
    hall.daemon.stdin.write(as_pcm(np.r_[knocks, knocks[:RATE_HZ]]).tobytes())
    hall.daemon.stdin.flush()
    expect(section).to_contain_text("Listening to hall: 1 minute of 3 hours")
    n_knocks = len(hall.ask("/api/events?label=knock")[1]["events"])
    section.get_by_role("button", name="Finish now").click()

    expect(section).to_contain_text(f"Knock: less sensitive; {n_knocks} false alarms become")
    expect(section).to_contain_text("too little audio")
    assert_usable(page)
    assert not list((tmp_path / "store").rglob("*.wav"))
    assert hall.ask("/api/sources")[1]["sources"][0]["sensitivity"] == {"*": 0.5}
    section.get_by_role("button", name="Apply").click()
    expect(section).to_contain_text("Applied")
    (change,) = json.loads((tmp_path / "store/tuning.json").read_text())["proposal"]["changes"]
    (source,) = hall.ask("/api/sources")[1]["sources"]
    assert source["sensitivity"] == {"*": 0.5, "knock": change["sensitivity"]}

    hall.ask("/api/tuning", {"source": "hall"})
    wait_for(lambda: children_of(hall))
    assert hall.ask("/api/tuning/discard", {"now": True})[1]["state"] == "idle"
    assert not children_of(hall)

    hall.ask("/api/tuning", {"source": "hall"})
    model.write_bytes(TINY_MODEL.with_name("taught.aed").read_bytes())
    hall.daemon.send_signal(signal.SIGHUP)
    expect(section).to_contain_text("The model changed")

    hall.ask("/api/tuning", {"source": "hall"})
    stop_while_a_job_runs(hall)
    served()
    expect(section).to_contain_text("restarted before it had finished")
    expect(start).to_be_visible()
