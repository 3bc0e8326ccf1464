"""What the page costs and how soon it shows an event, and history at a million events."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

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
# One whole scene of the demo.
_WATCH_S = 17
# The situations take turns, because a machine's speed drifts by more than they differ.
_N_ROUNDS = 3
# Each one's name, how many pages are open, and whether they show a spectrogram.
_SITUATIONS = (
    ("No page", 0, False),
    ("Now", 1, False),
    ("Now, with a spectrogram", 1, True),
    ("Now, ten times", 10, False),
)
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


def lags_ms(page: Page, received: Sequence[Start]) -> list[float]:
    """Each sound that appeared is paired with the nearest start of its label."""
    lags = []
    for name, shown_ms in page.evaluate("shown"):
        gaps_ms = [shown_ms - s.wall_time_ms for s in received if name_of(s.label) == name]
        lags += sorted(gaps_ms, key=abs)[:1]
    return lags


def _browser_pid() -> int:
    """Playwright's driver, whose family is the browser."""
    children = family(os.getpid())[1:]
    return next(pid for pid in children if "node" in Path(f"/proc/{pid}/cmdline").read_text())


def _open_pages(browser: Browser, n_pages: int, has_spectrogram: bool) -> list[Page]:
    for context in browser.contexts:
        context.close()
    pages = [browser.new_page(viewport={"width": 400, "height": 700}) for _ in range(n_pages)]
    for page in pages:
        page.goto(f"http://{_ADDRESS}")
        page.wait_for_selector("#recent li")
        if has_spectrogram:
            page.click("#sources summary")
    time.sleep(_SETTLE_S)
    for page in pages:
        page.evaluate(_WATCH)
    return pages


def watch_with_pages(browser: Browser, pid: int, endpoint: str) -> list[list[object]]:
    daemon_shares = defaultdict(list)
    browser_shares = defaultdict(list)
    lags: defaultdict[str, list[float]] = defaultdict(list)
    dropped_s = 0.0
    for name, n_pages, has_spectrogram in _SITUATIONS * _N_ROUNDS:
        pages = _open_pages(browser, n_pages, has_spectrogram)
        browser_meter = CpuMeter(_browser_pid())
        watched = watch(pid, endpoint)
        browser_shares[name].append(browser_meter.share())
        daemon_shares[name].append(watched.cpu_share)
        dropped_s = watched.dropped_s
        if pages:
            lags[name] += lags_ms(pages[-1], watched.starts)
    print(f"\n{dropped_s} s of audio was dropped.")
    rows: list[list[object]] = []
    for name in daemon_shares:
        shares = [f"{np.median(each[name]):.2%}" for each in (daemon_shares, browser_shares)]
        lag = f"{np.median(lags[name]):.0f}, {max(lags[name]):.0f}" if lags[name] else None
        rows.append([name, *shares, lag])
    return rows


def main() -> None:
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        store = Path(scratch, "store")
        fill_store(store)
        audio = Path(scratch, "a.wav")
        write_clip(audio, np.tile(demo_scene()[0], 30), RATE_HZ)
        endpoint = f"ipc://{scratch}/events"
        options = ["--input", audio, "--publish", endpoint, "--store", store, "--web", _ADDRESS]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with running("aedstream", "listen", *options) as daemon:
            rows = watch_with_pages(browser, daemon.pid, endpoint)
            print_markdown("History", ["Query", "Median, ms", "Worst of 10"], time_history())
    headings = ["Open", "Daemon's CPU", "Browser's CPU", "To the screen: median, worst, ms"]
    print_markdown("The page", headings, rows)


if __name__ == "__main__":
    main()
