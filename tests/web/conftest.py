import json
import shutil
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import PATIENCE_S, free_port, need


@pytest.fixture
def served(fed, tmp_path):
    """A daemon with a store and the page. Its ask method returns a status and a body."""

    def start(*flags, **options):
        address = f"127.0.0.1:{free_port()}"
        hall = fed("--web", address, "--store", tmp_path / "store", *flags, **options)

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


@pytest.fixture
def page():
    need(shutil.which("chromium"), "chromium")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opened = browser.new_page(viewport={"width": 360, "height": 740})
        errors = []
        opened.set_default_timeout(1000 * PATIENCE_S)
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
        browser.close()
    assert errors == []
