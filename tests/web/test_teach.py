"""The Teach view in Chromium, against a real daemon."""

import os
import shutil
import time
from datetime import UTC, datetime

import numpy as np
from playwright.sync_api import expect

from tests.helpers import PROJECT, RATE_HZ
from tests.training.clips import recording
from tests.web.usability import DESKTOP, assert_usable, tab_to


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, control):
    """With the keyboard, once the page no longer guards against a double click."""
    expect(control).to_be_enabled()
    tab_to(page, control)
    page.keyboard.press("Enter")


def ring(hall, rng):
    """Return once the daemon has had all of a chime."""
    samples, _ = recording(rng, ["Türglocke"])
    ends_s = (hall.sent().size + samples.size) / RATE_HZ
    hall.play(samples)
    hall.subscriber.until(clock=lambda seconds: seconds > ends_s)


def test_a_sound_is_named_recorded_trained_tried_and_undone(served, open_page, tmp_path):
    rng = np.random.default_rng(0)
    hall = served("--labels", "siren")
    assert "nothing to learn" in hall.ask("/api/training", {"model": None})[1]["error"]
    phone = open_page(f"{hall.url}/#teach")
    name = phone.get_by_label("What is the sound called?")
    name.fill("Smoke alarm")
    expect(phone.locator("#about-name")).to_contain_text("fixed rule")
    name.fill("Front door")
    name.press("Enter")
    press(phone, button(phone, "It just happened"))
    expect(phone.locator(".take")).to_contain_text("No sound stood out")

    began_s = time.time()
    phone.clock.set_fixed_time(began_s)
    press(phone, button(phone, "Record"))
    expect(phone.get_by_role("timer")).to_have_text("8 s")
    ring(hall, rng)
    phone.clock.set_fixed_time(began_s + 9)
    examples = phone.locator("#guide .examples li")
    expect(examples).to_have_count(1)
    ring(hall, rng)
    button(phone, "It just happened").dblclick()
    expect(examples).to_have_count(2)
    with phone.expect_response("**/api/examples/audio?*") as audio:
        button(phone, "Play example 1 of “Front door”").click()
    assert audio.value.ok
    assert hall.ask("/api/examples/audio?folder=..&name=events.sqlite")[0] == 404

    hall.start_siren()
    hall.stop_siren()
    phone.get_by_text("Pick from recent sounds").click()
    phone.get_by_role("button", name="Use Siren").click()
    expect(phone.locator("#taught summary")).to_contain_text(
        ["Front door: 3 examples Not learnt yet", "Not a siren: 1 example"]
    )
    assert_usable(phone)

    button(phone, "Delete example 3 of “Front door”").click()
    phone.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(examples).to_have_count(2)

    desktop = open_page(f"{hall.url}/#teach", DESKTOP)
    button(phone, "Next").click()
    button(phone, "Train").dblclick()
    expect(desktop.locator("#training-state")).to_contain_text("Training.")
    hall.ask("/api/training", {"model": None})
    phone.reload()
    expect(phone.locator("#guide")).to_contain_text("It recognises both of your examples")
    desktop.get_by_text("Not a siren:").click()
    expect(desktop.locator("#taught")).to_contain_text("It stays quiet for your example")
    assert len(list(tmp_path.glob("store/models/*/*.aed"))) == 1
    late = hall.ask("/api/training", {"model": "one that was replaced"})[1]
    assert not late["running"]

    assert_usable(phone)
    press(phone, button(phone, "Try it"))
    expect(phone.locator(".trial")).to_have_text("Make the sound now")
    hall.play(recording(rng, ["Türglocke"])[0])
    expect(phone.locator(".trial")).to_have_text("Heard: Front door")
    assert hall.subscriber.until(phase="start")["label"] == "front_door"

    # With an earlier training to go back to, a second undo would show.
    (latest,) = tmp_path.glob("store/models/*/*.aed")
    earlier = shutil.copy(latest, latest.with_name(latest.name.replace("000001", "000000", 1)))
    for page in (phone, desktop):
        button(page, "Undo").click()
    assert_usable(phone)
    for page, answer in ((phone, "The training was undone"), (desktop, "nothing was undone")):
        page.get_by_role("dialog").get_by_role("button", name="Undo").click()
        expect(page.locator("#toast")).to_contain_text(answer)
    assert earlier.exists()
    button(desktop, "Undo").click()
    desktop.get_by_role("dialog").get_by_role("button", name="Undo").click()
    expect(phone.locator(".trial")).to_have_text("It has not been learnt yet.")
    assert hall.subscriber.until(state="listening")["dropped_seconds"] == 0


def test_a_draft_and_the_state_of_training_outlast_a_restart(served, open_page, tmp_path):
    store = shutil.copytree(PROJECT / "tests" / "released" / "store", tmp_path / "store")
    # London's clocks went forward between these.
    for path, hour in zip(sorted(store.glob("corrections/thud/*")), (0, 1), strict=True):
        saved_s = datetime(2026, 3, 29, hour, 30, tzinfo=UTC).timestamp()
        os.utime(path, (saved_s, saved_s))
    hall = served()
    page = open_page(f"{hall.url}/#teach", DESKTOP, zone="Europe/London")
    state = page.locator("#training-state")
    expect(state).to_contain_text("listens without your corrections")
    expect(page.locator("#taught summary")).to_contain_text(["Thud: 2", "Not a knock: 2 examples"])
    page.get_by_text("Thud:").click()
    expect(page.locator("#taught .examples small")).to_contain_text(["00:30", "02:30"])

    button(page, "Retrain").click()
    expect(state).to_contain_text("Training.")
    name = page.get_by_label("What is the sound called?")
    name.fill("<b>Kettle")
    hall.daemon.terminate()
    expect(state).to_have_text("It was training when the connection was lost.")
    hall.daemon.wait()
    served()
    expect(state).to_contain_text("stopped while it was training")
    expect(name).to_be_focused()
    assert str(tmp_path) not in page.content()
    assert_usable(page)
    page.get_by_role("link", name="Now").click()
    page.get_by_role("link", name="Teach").click()
    page.reload()
    expect(name).to_have_value("<b>Kettle")

    page.get_by_text("Thud:").click()
    button(page, "Delete this sound").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("#taught summary")).to_have_count(1)
    (store / "corrections" / "not_knock").rename(store / "corrections" / "not_smoke_alarm")
    button(page, "Retrain").click()
    expect(page.locator("#toast")).to_contain_text("Nothing can be learnt from these examples")
