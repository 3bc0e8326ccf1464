import json
import shutil
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import PATIENCE_S, free_port, need
from tests.web.usability import PHONE


@pytest.fixture
def served(fed, tmp_path):
    """A daemon with a store and the page. Its ask method returns a status and a body.

    Once it has stopped, another call starts one at the same address.
    """

    address = f"127.0.0.1:{free_port()}"

    def start(*flags, store=True, **options):
        if store:
            flags = ("--store", tmp_path / "store", *flags)
        hall = fed("--web", address, *flags, **options)

        def ask(path, body=None, **headers):
            request = Request(hall.url + path, body and json.dumps(body).encode(), headers)
            try:
                answer = urlopen(request, timeout=PATIENCE_S)
            except HTTPError as error:
                answer = error
            with answer:
                is_json = answer.headers.get_content_type() == "application/json"
                return answer.status, json.load(answer) if is_json else answer.read()

        hall.url = f"http://{address}"
        hall.ask = ask
        return hall

    return start


@pytest.fixture(scope="module")
def browser():
    """Not for the session, because Playwright keeps an event loop running in this thread."""
    need(shutil.which("chromium"), "chromium")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(browser):
    """Open an address on another device. An error in a script, or by the CSP, fails the test."""
    contexts = []
    errors = []

    def note_if_blocked(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def start(url, size=PHONE, zone="Asia/Kolkata", script=None):
        contexts.append(browser.new_context(viewport=size, timezone_id=zone, locale="en-GB"))
        page = contexts[-1].new_page()
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", note_if_blocked)
        if script:
            page.add_init_script(script)
        page.goto(url)
        return page

    yield start
    for context in contexts:
        context.close()
    assert errors == []
