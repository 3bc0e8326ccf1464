"""The History view in Chromium, against a real daemon."""

import csv
import io
import re
from datetime import datetime

from playwright.sync_api import expect

from tests.web.stocking import stock
from tests.web.usability import DESKTOP, assert_usable, tab_to

SOURCE = "<img src=x onerror=alert(1)>"
NIGHT = "#history?range=custom&since=2026-10-24T22:00&until=2026-10-25T04:00"
# That night begins at this time in Kolkata, and 3.5 hours later in Paris, where the clocks go back.
BEGAN_S = datetime.fromisoformat("2026-10-24T22:00+05:30").timestamp()


def button(page, name):
    return page.get_by_role("button", name=name)


def row(page, name):
    return page.locator("#view-history summary", has=page.get_by_text(name, exact=True))


def expect_rows(page, counts):
    expect(page.locator("#view-history summary strong")).to_have_text(list(counts))
    expect(page.locator(".times-heard")).to_have_text([str(count) for count in counts.values()])


def exported(download):
    return list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))


def test_a_night_is_charted_listed_exported_printed_and_deleted_in_local_time(
    served, open_page, tmp_path
):
    sounds = [(BEGAN_S + 600, "smoke_alarm", SOURCE), (BEGAN_S + 3700, "knock", "hall")]
    sounds += [(BEGAN_S + 7200 + i, ("speech", "beep")[i % 2], "hall") for i in range(50)]
    # Two are just outside the night, and two are at 02:10 in Paris.
    sounds += [(BEGAN_S + s, "cough", "hall") for s in (-60, 6 * 3600, 27_600, 31_200)]
    hall = served(*stock(tmp_path, sounds, [("hall", BEGAN_S, BEGAN_S + 3 * 3600)]))
    page = open_page(f"{hall.url}/{NIGHT}")
    chart = page.get_by_role("slider", name="Sounds by hour")
    together = "All of these together"
    expect_rows(page, {"Smoke alarm": 1, "Knock": 1, "Beep": 25, "Speech": 25, together: 52})
    expect(chart.locator(".tick")).to_have_text(["22:00", "00:00", "02:00"])
    expect(chart.locator(".count")).to_have_text(["1", "1", "50"])
    expect(chart.locator(".unheard:not([height='0'])")).to_have_count(3)
    expect(page.locator(".listened")).to_have_text("Listened for 3 h of 6 h")

    chart.locator(".sounds").first.click()
    expect_rows(page, {"Smoke alarm": 1})
    row(page, "Smoke alarm").click()
    expect(page.locator(".event")).to_contain_text(["22:10:00"])
    expect(page.locator(".event")).to_contain_text([f"{SOURCE} · 1.5 s · -20 dBFS"])
    assert_usable(page)
    tab_to(page, chart)
    page.keyboard.press("End")
    expect(page.locator(".none")).to_contain_text("may not have been quiet")
    page.keyboard.press("Escape")
    tab_to(page, row(page, "Speech"))
    page.keyboard.press("Enter")
    button(page, "Older").click()
    speech = page.locator(".event", has_text="Speech")
    expect(speech).to_have_count(5)

    # The link is followed before the daemon can have answered about the new choice.
    with page.expect_download() as download:
        page.get_by_label("Sound", exact=True).evaluate(
            """menu => {
              menu.value = "knock";
              menu.dispatchEvent(new Event("change"));
              document.querySelector("#view-history a[download]").click();
            }"""
        )
    [knock] = exported(download)
    assert (knock["time"], knock["duration_s"]) == ("2026-10-24T23:01:40.000+05:30", "1.5")
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Report by hour").click()
    expect(popup.value.get_by_role("heading", level=2)).to_have_text(["knock"])
    expect(popup.value.locator("table")).to_have_css("border-collapse", "collapse")
    policy = page.request.get(popup.value.url).headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; style-src 'sha256-")
    popup.value.close()
    page.goto(f"{hall.url}/{NIGHT}&label=smoke+alarm")
    expect_rows(page, {"Smoke alarm": 1})

    paris = open_page(f"{hall.url}/{NIGHT}&label=Cough", DESKTOP, "Europe/Paris")
    expect(paris.locator(".plot .column")).to_have_count(7)
    paris.locator(".plot .sounds").last.click()
    expect(paris.locator(".span")).to_have_text(re.compile("2:00.*3:00"))
    button(paris, "Earlier hour").click()
    expect(paris.locator(".span")).to_have_text(re.compile("2:00 CEST .*2:00 CET"))
    expect_rows(paris, {"Cough": 1})
    button(paris, "Other times").click()
    expect(paris.locator(".plot .column")).to_have_count(1)
    expect_rows(paris, {"Cough": 1})
    button(paris, re.compile("^All$")).click()
    expect_rows(paris, {"Cough": 4})

    paris.get_by_label("Sound", exact=True).select_option("Smoke alarm")
    button(paris, "Delete these").click()
    expect(paris.get_by_role("dialog")).to_contain_text("1 sound, 0 audio clips and 0 training")
    assert_usable(paris)
    paris.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(row(page, "Smoke alarm")).to_contain_text("None left")
    assert len(hall.ask("/api/events?limit=99")[1]["events"]) == len(sounds) - 1


def test_marks_are_made_once_followed_everywhere_and_taken_back(served, open_page, tmp_path):
    def examples():
        return sorted(path.parent.name for path in tmp_path.glob("store/corrections/*/*.wav"))

    def hear_siren():
        hall.start_siren()
        hall.stop_siren()
        hall.sound(4)

    flags = stock(tmp_path, [(BEGAN_S, "smoke_alarm", "hall")])
    hall = served("--labels", "siren", *flags)
    page = open_page(f"{hall.url}/#history")
    expect(page.locator(".none")).to_be_visible()
    hear_siren()
    hear_siren()
    button(page, "2 new").click()
    row(page, "Siren").click()
    events = page.locator(".kinds > li").first.locator(".event")
    expect(button(page, "Play")).to_have_count(2)
    other = open_page(f"{hall.url}/#history", DESKTOP)
    row(other, "Siren").click()

    # A new event is counted, and nothing moves or is summed again.
    place = events.first.bounding_box()
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    hear_siren()
    expect(button(page, "1 new")).to_be_visible()
    assert events.first.bounding_box() == place
    assert not [url for url in asked if "overview" in url]

    button(events.first, "Play").click()
    button(events.first, "Stop").click()
    button(events.first, "Wrong").dblclick()
    expect(button(events.first, "Wrong")).to_have_attribute("aria-pressed", "true")
    expect(button(events.first, "Wrong")).to_be_focused()
    expect_rows(other, {"Siren": 1, "Marked wrong": 1})
    assert examples() == ["not_siren"]
    for event, name in zip(events.all(), ["toy", "Smoke Alarm"], strict=True):
        button(event, "Relabel").click()
        expect(page.get_by_role("dialog").get_by_label("Name")).to_have_value("")
        page.keyboard.type(f"{name}\n")
        expect(button(event, "Relabel")).to_have_attribute("aria-pressed", "true")
    assert examples() == ["not_siren", "not_siren", "toy"]
    button(events.last, "Relabel").click()
    expect(page.locator("#toast")).to_have_text("The mark is taken back.")
    assert examples() == ["not_siren", "toy"]
    button(events.first, "Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(events).to_have_count(1)
    expect(row(page, "Siren")).to_be_focused()
    assert examples() == []

    [alarm] = hall.ask("/api/events?label=smoke%20alarm")[1]["events"]
    _, answer = hall.ask(f"/api/events/{alarm['number']}/verdict", {"verdict": "wrong"})
    assert "fixed rule" in answer["note"]
    for path in tmp_path.glob("store/clips/*"):
        path.unlink()

    hall.daemon.terminate()
    hall.daemon.wait()
    button(other, "This week").click()
    expect(other.locator("#view-history .trouble")).to_contain_text("cannot be shown")
    assert_usable(other)
    hall = served("--labels", "siren", *flags)
    expect(other.locator(".event .no-audio")).to_have_count(2)
    button(other, "Right").last.click()
    expect(button(events, "Right")).to_have_attribute("aria-pressed", "true")
