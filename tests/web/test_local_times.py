"""Teach and Settings in a half-hour zone, and as the clocks go back."""

import os
from datetime import datetime

from playwright.sync_api import expect

from tests.deleting.stock import put_example
from tests.web.stocking import stock
from tests.web.usability import DESKTOP, PHONE


def at(text):
    return datetime.fromisoformat(text).timestamp()


def test_examples_and_the_oldest_event_have_local_times(served, open_page, tmp_path):
    flags = stock(tmp_path, [(at("2024-10-27T22:30Z"), "knock", "hall")])
    for name, saved in (("a.wav", "2024-10-27T00:45Z"), ("b.wav", "2024-10-27T01:15Z")):
        os.utime(put_example(tmp_path / "store", "kettle", name), (at(saved), at(saved)))
    hall = served(*flags)
    for zone, size, times, day in (
        ("Europe/Paris", DESKTOP, ["02:45 CEST", "02:15 CET"], "27 October 2024"),
        ("Asia/Kolkata", PHONE, ["06:15", "06:45"], "28 October 2024"),
    ):
        page = open_page(f"{hall.url}/#teach", size, zone)
        page.locator("#taught summary").click()
        for time in times:
            expect(page.locator("#taught")).to_contain_text(f"27 Oct, {time}")
        page.get_by_role("link", name="Settings").click()
        expect(page.locator("#view-settings")).to_contain_text(f"oldest event is from {day}")
