"""The Teach view in Chromium, against a real daemon."""

import os
import shutil
from datetime import UTC, datetime

import numpy as np
from playwright.sync_api import expect

from tests.helpers import PROJECT, wait_for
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
    hall.play(recording(rng, ["Türglocke"])[0])
    hall.sound(0.1)
    wait_for(lambda: not hall._queue)
    sent_s = hall.sent().size / 16000
    hall.subscriber.until(clock=lambda seconds: seconds > sent_s - 0.5)


def test_a_sound_is_named_recorded_trained_tried_and_undone(served, open_page, tmp_path):
    corrections = tmp_path / "store" / "corrections"
    rng = np.random.default_rng(0)
    hall = served("--labels", "siren")
    phone = open_page(f"{hall.url}/#teach")
    name = phone.get_by_label("What is the sound called?")
    name.fill("Smoke alarm")
    expect(phone.locator("#about-name")).to_contain_text("fixed rule")
    name.fill("Front door")
    name.press("Enter")
    press(phone, button(phone, "It just happened"))
    expect(phone.locator(".take")).to_contain_text("No sound stood out")

    press(phone, button(phone, "Record"))
    expect(phone.get_by_role("timer")).to_be_visible()
    button(phone, "Cancel").click()
    for count in (1, 2):
        ring(hall, rng)
        button(phone, "It just happened").dblclick()
        expect(phone.locator("#guide .examples li")).to_have_count(count)
    with phone.expect_response("**/api/examples/audio?*") as audio:
        button(phone, "Play example 1 of “Front door”").click()
    assert audio.value.ok

    hall.start_siren()
    hall.stop_siren()
    phone.get_by_text("Pick from recent sounds").click()
    phone.get_by_role("button", name="Use Siren").click()
    expect(phone.locator("#taught summary")).to_contain_text(
        ["Front door: 3 examples Not learnt yet", "Not a siren: 1 example"]
    )
    assert_usable(phone)

    # The siren was no front door, and is deleted once training has read it.
    desktop = open_page(f"{hall.url}/#teach", DESKTOP)
    button(phone, "Next").click()
    button(phone, "Train").dblclick()
    hall.ask("/api/training", {"model": None})
    wait_for(lambda: hall.ask("/api/training")[1].get("stage") == "learning")
    (mistake,) = corrections.glob("not_siren/*")
    for path in corrections.glob(f"*/{mistake.name}"):
        path.unlink()
    expect(desktop.locator("#training-state")).to_contain_text("Training.")
    phone.reload()
    expect(phone.locator("#guide")).to_contain_text("It recognises both of your examples")
    training = hall.ask("/api/training")[1]
    assert training["n_deleted"] == 0
    assert len(list(tmp_path.glob("store/models/*/*.aed"))) == 1
    assert_usable(phone)
    late = hall.ask("/api/training", {"model": "one that was replaced"})[1]
    assert not late["running"]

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
