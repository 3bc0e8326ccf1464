"""What the page costs and how soon it shows an event, and history at a million events."""

import shutil
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np
from playwright.sync_api import sync_playwright

from aedstream import Event, Status, subscribe
from aedstream.sinks.settings import Storage
from aedstream.sinks.store import Store
from aedstream.sources.files import write_clip
from aedstream.sources.synthesis import RATE_HZ, demo_scene
from aedstream.store.database import connect
from train.report import table

from .processes import cpu_seconds, running

_ADDRESS, _N_EVENTS, _WATCH_S = "127.0.0.1:18765", 1_000_000, 17
# Notes the time of the frame after each change to a score's state.
_WATCH = """() => {
  window.shown = [];
  const lit = new Set();
  new MutationObserver((changes) => changes.forEach(({ target }) => {
    const on = target.classList.contains("on");
    const note = () => shown.push([target.textContent, Date.now()]);
    if (on && !lit.has(target)) requestAnimationFrame(note);
    on ? lit.add(target) : lit.delete(target);
  })).observe(document.querySelector(".scores"), { subtree: true, attributeFilter: ["class"] });
}"""


def stock(folder: Path) -> None:
    """A month of events, from four sources, with one label and one source that are rare."""
    Store(Storage(path=folder)).close()
    now = time.time()
    rows = (
        (
            -n,
            f"room {n % 4 if n % 9999 else 9}",
            f"label {n % 15 if n % 10007 else 99}",
            now - 2.5 * n,
        )
        for n in range(_N_EVENTS, 0, -1)
    )
    with closing(connect(folder)) as database, database:
        columns = "number, source, label, time, end_position, onset, offset, confidence"
        database.executemany(
            f"INSERT INTO events ({columns}) VALUES (?, ?, ?, ?, 0, 0, 1, 1)", rows
        )


def time_history() -> list[list[object]]:
    long_ago, rows = time.time() - 2e6, []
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


def watch(pid: int, endpoint: str) -> tuple[list[object], list[tuple[str, float]]]:
    """Return the CPU share and dropped audio over one scene, and when each start was received."""
    with subscribe(endpoint, status=True) as messages:
        next(messages)
        began, before, starts, dropped_s = time.monotonic(), cpu_seconds(pid), [], 0.0
        while (elapsed_s := time.monotonic() - began) < _WATCH_S:
            if isinstance(message := next(messages), Status):
                dropped_s = message.dropped_seconds
            elif isinstance(message, Event) and message.phase == "start":
                starts.append((message.label, 1000 * time.time()))
    return [f"{(cpu_seconds(pid) - before) / elapsed_s:.2%}", dropped_s], starts


def main() -> None:
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder, endpoint = Path(scratch, "store"), f"ipc://{scratch}/events"
        stock(folder)
        write_clip(path := Path(scratch, "a.wav"), np.tile(demo_scene()[0], 20), RATE_HZ)
        listen = "aedstream", "listen", "--input", path, "--publish", endpoint, "--store", folder
        with running(*listen) as daemon:
            rows = [["No --web", *watch(daemon.pid, endpoint)[0], None]]
        with running(*listen, "--web", _ADDRESS) as daemon:
            rows.append(["No page open", *watch(daemon.pid, endpoint)[0], None])
            table("History", ["Query", "Median, ms", "Worst of 10"], time_history())
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for n_pages in (1, 10):
                while len(browser.contexts) < n_pages:
                    page = browser.new_page(viewport={"width": 400, "height": 700})
                    page.goto(f"http://{_ADDRESS}")
                    page.wait_for_selector(".scores li")
                page.evaluate(_WATCH)
                costs, starts = watch(daemon.pid, endpoint)
                shown = page.evaluate("shown")
                lags_ms = [
                    min((at - sent for name, at in shown if name == label), key=abs)
                    for label, sent in starts
                ]
                lag = f"{np.median(lags_ms):.0f} and {max(lags_ms):.0f}, of {len(lags_ms)}"
                rows.append([f"{n_pages} open", *costs, lag])
            browser.close()
    table(
        "The page",
        ["Pages", "Daemon's CPU", "Dropped, s", "Message to screen, median and worst, ms"],
        rows,
    )


if __name__ == "__main__":
    main()
