"""What the page costs and how soon it shows an event, and history at a million events."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
from playwright.sync_api import Page, Playwright, sync_playwright

from aedstream import Event, Status, subscribe
from aedstream.messages.ranks import name_of
from aedstream.sinks.settings import Storage
from aedstream.sinks.store import Store
from aedstream.sources.files import write_clip
from aedstream.sources.synthesis import RATE_HZ, demo_scene
from aedstream.store.database import connect
from aedstream.text_tables import print_markdown

from .processes import CpuMeter, family, running

_ADDRESS = "127.0.0.1:18765"
_N_EVENTS = 1_000_000
# Twice the demo's scene.
_WATCH_S = 34
# A browser is busy for a while after it has opened a page.
_SETTLE_S = 5
# Notes the time of the frame in which each sound first appears.
_WATCH = """() => {
  window.shown = [];
  let before = new Set();
  new MutationObserver(() => {
    const names = new Set([...document.querySelectorAll("#sounds h2")].map((h) => h.textContent));
    for (const name of names) {
      if (!before.has(name)) requestAnimationFrame(() => shown.push([name, Date.now()]));
    }
    before = names;
  }).observe(document.querySelector("#view-now"), { subtree: true, childList: true });
}"""


class Start(NamedTuple):
    label: str
    wall_time_ms: float


class Watched(NamedTuple):
    """What the daemon did over one scene, and when each start was received."""

    cpu_share: float
    dropped_s: float
    starts: list[Start]

    def costs(self) -> list[object]:
        return [f"{self.cpu_share:.2%}", self.dropped_s]


def _month_of_events() -> Iterator[dict[str, object]]:
    """From four sources, with one more label and one more source that are rare."""
    now = time.time()
    for age in range(_N_EVENTS, 0, -1):
        room = 9 if age % 9999 == 0 else age % 4
        label = 99 if age % 10007 == 0 else age % 15
        yield {
            "number": -age,
            "source": f"room {room}",
            "label": f"label {label}",
            "time": now - 2.5 * age,
        }


def fill_store(folder: Path) -> None:
    Store(Storage(path=folder)).close()
    statement = (
        "INSERT INTO events (number, source, label, time, end_position, onset, offset, confidence) "
        "VALUES (:number, :source, :label, :time, 0, 0, 1, 1)"
    )
    with closing(connect(folder)) as database, database:
        database.executemany(statement, _month_of_events())


def time_history() -> list[list[object]]:
    long_ago = time.time() - 2e6
    rows = []
    for query in (
        "events",
        "events?limit=1000",
        "events?label=label+99",
        "events?source=room+9&label=label+3",
        f"events?source=room+1&before={long_ago}_0",
        "hours",
        "hours?label=label+99",
    ):
        times_ms = []
        for _ in range(10):
            began = time.perf_counter()
            with urlopen(f"http://{_ADDRESS}/api/{query}") as answer:
                answer.read()
            times_ms.append(1000 * (time.perf_counter() - began))
        rows.append([query.partition("before")[0], float(np.median(times_ms)), max(times_ms)])
    return rows


def watch(pid: int, endpoint: str) -> Watched:
    starts = []
    dropped_s = 0.0
    with subscribe(endpoint, status=True) as messages:
        next(messages)
        meter = CpuMeter(pid)
        while meter.elapsed_s < _WATCH_S:
            message = next(messages)
            if isinstance(message, Status):
                dropped_s = message.dropped_seconds
            elif isinstance(message, Event) and message.phase == "start":
                starts.append(Start(message.label, 1000 * time.time()))
        return Watched(meter.share(), dropped_s, starts)


def describe_lags(page: Page, received: Sequence[Start]) -> str:
    """Each sound that appeared is paired with the nearest start of its label."""
    lags_ms = []
    for name, shown_ms in page.evaluate("shown"):
        gaps_ms = [shown_ms - s.wall_time_ms for s in received if name_of(s.label) == name]
        lags_ms += sorted(gaps_ms, key=abs)[:1]
    return f"{np.median(lags_ms):.0f} and {max(lags_ms):.0f}, of {len(lags_ms)}"


def _browser_pid() -> int:
    """Playwright's driver, whose family is the browser."""
    children = family(os.getpid())[1:]
    return next(pid for pid in children if "node" in Path(f"/proc/{pid}/cmdline").read_text())


def watch_with_pages(playwright: Playwright, pid: int, endpoint: str) -> list[list[object]]:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    rows = []
    for name, n_pages in (("Now", 1), ("Now, with a spectrogram", 1), ("Now, ten times", 10)):
        for context in browser.contexts:
            context.close()
        for _ in range(n_pages):
            page = browser.new_page(viewport={"width": 400, "height": 700})
            page.goto(f"http://{_ADDRESS}")
            page.wait_for_selector("#recent li")
        if "spectrogram" in name:
            page.click("#sources summary")
        time.sleep(_SETTLE_S)
        page.evaluate(_WATCH)
        browser_meter = CpuMeter(_browser_pid())
        watched = watch(pid, endpoint)
        browser_share = f"{browser_meter.share():.1%}"
        rows.append([name, *watched.costs(), browser_share, describe_lags(page, watched.starts)])
    browser.close()
    return rows


def main() -> None:
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        store = Path(scratch, "store")
        fill_store(store)
        audio = Path(scratch, "a.wav")
        write_clip(audio, np.tile(demo_scene()[0], 20), RATE_HZ)
        endpoint = f"ipc://{scratch}/events"
        options = ["--input", audio, "--publish", endpoint, "--store", store]
        with running("aedstream", "listen", *options) as daemon:
            rows = [["No --web", *watch(daemon.pid, endpoint).costs(), None, None]]
        with running("aedstream", "listen", *options, "--web", _ADDRESS) as daemon:
            rows.append(["No page open", *watch(daemon.pid, endpoint).costs(), None, None])
            print_markdown("History", ["Query", "Median, ms", "Worst of 10"], time_history())
            rows += watch_with_pages(playwright, daemon.pid, endpoint)
    headings = ["Pages", "Daemon's CPU", "Dropped, s", "Browser's CPU", "To the screen, ms"]
    print_markdown("The page", headings, rows)


if __name__ == "__main__":
    main()
