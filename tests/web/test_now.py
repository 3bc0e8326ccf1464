"""The Now view in Chromium, against a real daemon."""

import json
import os
import re
import signal
import time
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from playwright.sync_api import expect

from aedstream import load_model
from aedstream.model.file import save_model
from aedstream.sources import synthesis
from aedstream.sources.files import read_audio
from aedstream.store.database import open_for_writing
from tests.helpers import RATE_HZ, TINY_MODEL, nearly_deaf_to_knocks, wait_for, write_audio
from tests.web.usability import DESKTOP, assert_usable, tab_to

NAME = "<img src=x onerror=alert(1)>"
TOKEN = "sixteen letters!"
SPY_ON_VIBRATION = "window.buzzes = []; navigator.vibrate = (pattern) => buzzes.push(pattern)"
TAP_AS_THE_HEADER_GROWS = """(button) => new ResizeObserver(() => {
  if (!document.querySelector("header .alarming")) return;
  let nRequests = 0;
  window.fetch = async () => nRequests++;
  button.dispatchEvent(new MouseEvent("click", { detail: 1 }));
  window.requestsAfterTap = nRequests;
}).observe(document.querySelector("header"))"""


def sound_the_alarm(hall):
    rng = np.random.default_rng(0)
    alarm = 0.15 * synthesis.smoke_alarm(rng, 12)
    hall.play(alarm + 0.002 * synthesis.coloured_noise(rng, alarm.size, 1))
    return hall.subscriber.until(phase="start", label="smoke_alarm")


def in_kolkata(event):
    return f"{datetime.fromisoformat(event['time']).astimezone(ZoneInfo('Asia/Kolkata')):%H:%M}"


@pytest.mark.parametrize("store", [True, False])
def test_a_warning_stays_on_every_device_until_it_is_dismissed(served, open_page, store):
    flags = ("--labels", "smoke_alarm,siren")
    hall = served(*flags, store=store)
    alarm = sound_the_alarm(hall)
    hall.sound(20)
    hall.subscriber.until(phase="end", label="smoke_alarm")
    siren = hall.start_siren()
    phone = open_page(hall.url)
    expect(phone.locator("#warnings")).to_contain_text(f"Smoke alarm hall · {in_kolkata(alarm)}")
    expect(phone.locator("#sounds")).to_have_text(f"Siren hall · {in_kolkata(siren)}")
    expect(phone.locator("#recent strong")).to_have_text(["Smoke alarm", "Siren"])
    expect(phone.locator("#sources")).to_contain_text("Turned off: Alarm")
    desktop = open_page(f"{hall.url}/#settings", DESKTOP)
    expect(desktop.locator("#status")).to_contain_text("Smoke alarm in hall")

    hall.daemon.terminate()
    hall.daemon.wait()
    expect(phone.locator("#status")).to_contain_text("Not connected")
    expect(phone.locator("#warnings")).to_contain_text("Smoke alarm")
    served(*flags, store=store)
    phone.reload()
    expect(desktop.locator("#status")).to_contain_text("Listening")
    dismiss = phone.get_by_role("button", name="Dismiss Smoke alarm in hall", disabled=False)
    tab_to(phone, dismiss)
    phone.keyboard.press("Enter")
    expect(desktop.locator("#status")).to_have_text("Listening")
    expect(phone.locator("#warnings")).to_have_count(0)
    expect(phone.get_by_role("heading", level=1)).to_be_focused()


def test_it_never_says_listening_unless_it_has_just_been_told_so(served, open_page):
    hall = served(name=NAME, env=os.environ | {"AEDSTREAM_WEB_TOKEN": TOKEN})
    page = open_page(hall.url)
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#sources li")).to_contain_text(f"{NAME} listening")
    expect(page.locator("#sounds")).to_have_text("No sound now")
    assert page.locator("img").count() == 0
    assert_usable(page)

    hall.daemon.send_signal(signal.SIGSTOP)  # its sockets stay open, and say nothing
    expect(page.locator("#sounds")).to_have_text("Not connected")
    assert "listening" not in page.locator("body").inner_text().casefold()
    assert_usable(page)
    hall.daemon.send_signal(signal.SIGCONT)
    expect(page.locator("#status")).to_have_text("Listening")


def test_trouble_is_shown_beside_sounds_and_warnings(served, open_page, tmp_path):
    rng = np.random.default_rng(0)
    siren = 0.2 * synthesis.siren(rng, 120, "yelp")
    siren[:RATE_HZ] = 0
    write_audio(tmp_path / "siren.wav", siren + 0.002 * rng.standard_normal(siren.size))
    write_audio(tmp_path / "muted.wav", np.zeros(120 * RATE_HZ))
    rooms = {"the children's bedroom upstairs": "siren", "garage": "siren", "cot": "muted"}
    flags = [f"--input={tmp_path / file}.wav" for file in rooms.values()]
    hall = served(*flags, *(f"--name={name}" for name in rooms))
    page = open_page(hall.url, script=SPY_ON_VIBRATION)
    expect(page.locator("#status")).to_contain_text("cot: silent since")
    expect(page.locator("#sounds h2")).to_contain_text(["Siren", "Siren"])

    page.get_by_text("Alerts on this device").click()
    page.get_by_label("Flash the screen").check()
    sound_the_alarm(hall)
    expect(page.locator("#warnings")).to_contain_text("Sounding now")
    expect(page.locator("body")).to_have_class("flashing")
    wait_for(lambda: [600] in page.evaluate("buzzes"))
    expect(page.locator("#status")).to_contain_text("Siren in")
    page.get_by_label("Flash the screen").uncheck()
    hall.stall()
    hall.daemon.stdin.close()
    expect(page.locator("#status")).to_contain_text("hall: stopped at")
    assert_usable(page)


def test_a_page_that_opens_after_a_warning_was_cut_off_says_so(served, open_page):
    hall = served("--labels", "smoke_alarm")
    sound_the_alarm(hall)
    hall.daemon.terminate()
    hall.daemon.wait()
    hall = served()
    page = open_page(hall.url, script=SPY_ON_VIBRATION)
    expect(page.locator("#warnings")).to_contain_text("The audio broke off")

    # It is signalled until someone answers, even with the daemon gone.
    hall.daemon.kill()
    expect(page.locator("#sounds")).to_have_text("Not connected")
    page.evaluate("buzzes.length = 0")
    page.get_by_role("heading", name="Smoke alarm", exact=True).click()
    wait_for(lambda: [600] in page.evaluate("buzzes"))


def test_a_tap_is_ignored_if_a_warning_has_just_moved_its_button(served, open_page):
    hall = served("--labels", "smoke_alarm")
    page = open_page(f"{hall.url}/#settings")
    delete = page.get_by_role("button", name="Delete all history", disabled=False)
    delete.evaluate(TAP_AS_THE_HEADER_GROWS)
    sound_the_alarm(hall)
    wait_for(lambda: page.evaluate("window.requestsAfterTap") is not None)
    assert page.evaluate("requestsAfterTap") == 0


def test_a_near_miss_can_be_confirmed_and_scores_are_one_tap_away(
    served, open_page, scene, tmp_path
):
    save_model(nearly_deaf_to_knocks(load_model(TINY_MODEL)), tmp_path / "deaf.aed")
    hall = served(model=tmp_path / "deaf.aed")
    hall.play(scene[: 3 * RATE_HZ])
    page = open_page(hall.url, DESKTOP, script="delete Navigator.prototype.vibrate")
    page.get_by_text("Near misses (1)").click()
    assert list(tmp_path.glob("store/corrections/*")) == []
    page.get_by_role("button", name="This was one").dblclick()
    expect(page.get_by_text("Near misses (0)")).to_be_visible()
    [example] = tmp_path.glob("store/corrections/knock/*.wav")
    assert np.abs(read_audio(example, RATE_HZ)).max() == pytest.approx(
        np.abs(scene[: 3 * RATE_HZ]).max(), abs=1e-3
    )

    page.locator("#sources summary").click()
    hall.start_siren()
    expect(page.locator(".scores .on")).to_have_text("Siren")
    colours = "c => new Set(c.getContext('2d').getImageData(0, 0, c.width, c.height).data).size"
    wait_for(lambda: page.locator("#sources canvas").evaluate(colours) > 100)
    page.get_by_text("Alerts on this device").click()
    expect(page.get_by_text("This browser cannot vibrate")).to_be_visible()
    assert_usable(page)


def test_times_are_local_and_an_unheard_night_is_told(served, open_page, tmp_path):
    store = tmp_path / "store"
    store.mkdir()
    warnings = [
        {"id": text, "source": "hall", "label": "alarm", "began_s": time_s, "changed_s": time_s}
        for text in ("2024-10-27T00:45Z", "2024-10-27T01:15Z")
        for time_s in [datetime.fromisoformat(text).timestamp()]
    ]
    (store / "warnings.json").write_text(json.dumps({"version": 1, "warnings": warnings}))
    with closing(open_for_writing(store, verify=False)) as database, database:
        for state, hours_ago in (("listening", 9), ("ended", 8)):
            values = state, time.time() - 3600 * hours_ago
            database.execute("INSERT INTO states VALUES (NULL, 'hall', ?, ?)", values)
    page = open_page(served().url, zone="Europe/Paris")
    expect(page.locator("#warnings li")).to_contain_text(["Oct, 02:15 CET", "Oct, 02:45 CEST"])
    expect(page.locator("#recent")).to_contain_text(re.compile("been missed: .* in hall"))
    page.get_by_role("button", name="Dismiss the 2").click()
    expect(page.locator("#warnings")).to_have_count(0)
