"""The page in Chromium, at a phone's size, against a real daemon."""

import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
from playwright.sync_api import expect

from aedstream.sources import synthesis
from tests.helpers import PROJECT, wait_for
from tests.training.clips import recording

NAME = "<img src=x onerror=alert(1)>"


def test_it_shows_what_is_heard_and_when_it_cannot_hear(served, page):
    hall = served(name=NAME, env=os.environ | {"AEDSTREAM_WEB_TOKEN": "sixteen letters!"})
    page.goto(hall.url)
    page.get_by_label("Token").fill("sixteen letters!")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=NAME)).to_be_visible()
    expect(page.get_by_role("alert")).to_have_text("Listening")

    hall.start_siren()
    expect(page.get_by_role("alert")).to_have_text("siren")
    expect(page.locator(".scores .on")).to_have_text("siren")
    colours = "c => new Set(c.getContext('2d').getImageData(0, 0, c.width, c.height).data).size"
    wait_for(lambda: page.locator("canvas").evaluate(colours) > 100)
    hall.stop_siren()
    with page.expect_response("**/clip") as clip:
        page.get_by_role("button", name="Play", disabled=False).click()
    assert clip.value.ok
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_label("Sensitivity", exact=True).press("ArrowRight")
    token = {"Authorization": "Bearer sixteen letters!"}
    wait_for(
        lambda: hall.ask("/api/sources", **token)[1]["sources"][0]["sensitivity"] == {"*": 0.55}
    )
    page.locator("#filters").get_by_label("Label").fill("cough")
    page.keyboard.press("Tab")
    expect(page.locator("#events li")).to_have_count(0)

    hall.stall()
    expect(page.get_by_role("alert")).to_have_text(f"{NAME} is lost")
    hall.daemon.terminate()
    expect(page.get_by_role("alert")).to_contain_text("Not connected")


def test_a_page_that_opens_after_a_warning_was_cut_off_says_so(served, page):
    hall = served("--labels", "smoke_alarm")
    rng = np.random.default_rng(0)
    alarm = 0.15 * synthesis.smoke_alarm(rng, 12)
    hall.play(alarm + 0.002 * synthesis.coloured_noise(rng, alarm.size, 1))
    hall.subscriber.until(phase="start")
    hall.stall()
    hall.subscriber.until(phase="end", reason="lost")
    page.goto(hall.url)
    expect(page.get_by_role("alert")).to_have_text("hall is lost, smoke alarm was cut off (lost)")


def test_an_event_is_listed_however_late_the_store_commits_it(served, page, tmp_path):
    hall = served()
    page.goto(hall.url)
    expect(page.get_by_role("alert")).to_have_text("Listening")
    with closing(sqlite3.connect(tmp_path / "store" / "events.sqlite")) as database:
        database.execute("BEGIN IMMEDIATE")
        hall.start_siren()
        hall.stop_siren()
        expect(page.get_by_role("alert")).to_contain_text("Last: siren")
        expect(page.locator("#events li")).to_have_count(0)
    expect(page.get_by_role("button", name="Wrong", disabled=False)).to_have_count(1)


def test_it_says_when_the_model_listens_without_the_corrections(served, page, tmp_path):
    shutil.copytree(PROJECT / "tests" / "released" / "store", tmp_path / "store")
    page.goto(served().url)
    expect(page.locator("#training-state")).to_contain_text("listens without your corrections")


def test_correcting_teaching_retraining_and_undoing(served, page, tmp_path):
    hall = served("--labels", "siren")
    rng = np.random.default_rng(0)
    page.goto(hall.url)
    for _ in range(3):
        hall.start_siren()
        hall.stop_siren()
        hall.sound(3)
    wrong = page.get_by_role("button", name="Wrong", disabled=False)
    expect(wrong).to_have_count(3)
    for button in wrong.all():
        button.press("Enter")
    for count in range(1, 4):
        before = hall.subscriber.until(clock=bool)["clock"]
        hall.play(recording(rng, ["Türglocke"])[0])
        hall.subscriber.until(clock=lambda seconds, before=before: seconds > before + 4)
        page.get_by_label("It just missed a").fill("bell")
        page.keyboard.press("Enter")
        expect(page.locator("#corrections")).to_contain_text(f"bell ({count}), not_siren (3)")

    page.get_by_role("button", name="Retrain", exact=True).click()
    expect(page.locator("#training-state")).to_have_text("The new model is listening.")
    rows = [row.split("\t")[:4] for row in page.locator("#results tbody tr").all_inner_texts()]
    assert rows == [["bell", "3", "0", "3"], ["not_siren", "3", "3", "0"]]
    hall.sound(2, siren=True)
    hall.sound(3)
    hall.play(recording(rng, ["Türglocke"])[0])
    assert hall.subscriber.until(phase="start")["label"] == "bell"
    expect(page.get_by_role("alert")).to_have_text("bell")

    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".scores")).not_to_contain_text("bell")
    assert hall.start_siren()["label"] == "siren"
    assert hall.subscriber.until(state="listening")["dropped_seconds"] == 0

    page.get_by_role("button", name="Relabel").last.click()
    page.get_by_label("What was it?").fill("toy")
    page.keyboard.press("Enter")
    expect(page.locator("#corrections")).to_contain_text("not_siren (3), toy (1)")
    assert len(list((tmp_path / "store" / "corrections").rglob("*.wav"))) == 7
