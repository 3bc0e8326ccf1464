"""The time from a sound's onset to a subscriber, in several rooms at once."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aedstream.evaluation.matching import match
from aedstream.evaluation.metrics import COLLAR_S
from aedstream.labels.spans import Span
from aedstream.text_tables import print_markdown
from train.recordings import Found, Recordings
from train.yamnet import Yamnet

from .loops import HOP_S
from .rooms import Room, playing, when_it_began
from .systems import PEER, Received, launch, receive

# Time for the last events to end.
_TAIL_S = 2.0
# PulseAudio refuses clients that all connect at once.
_STAGGER_S = 0.3
# By the room's audio file and the true event.
Delays = dict[tuple[Path, Span], float]


class Heard(NamedTuple):
    """What one system published in one room, and the wall time at which the audio began."""

    received: list[Received]
    began: float


def _play(room: Room, after_s: float) -> float:
    """Play it all, and return the wall time at which it began."""
    time.sleep(after_s)
    with playing(room):
        began = when_it_began(room)
        time.sleep(began + room.duration_s + _TAIL_S - time.time())
    return began


def _listen(
    names: Sequence[str], rooms: Sequence[Room], yamnet: Path
) -> dict[str, dict[Path, Heard]]:
    """By system and room. Playing has threads, so that it never holds up the timed subscriber."""
    with ThreadPoolExecutor(len(rooms)) as threads, ExitStack() as opened:
        systems = {
            (name, room.path): launch(opened, name, room.device, yamnet)
            for room in rooms
            for name in names
        }
        plays = {
            room.path: threads.submit(_play, room, number * _STAGGER_S)
            for number, room in enumerate(rooms, start=1)
        }
        receive(list(systems.values()), lambda: all(play.done() for play in plays.values()))
    heard: dict[str, dict[Path, Heard]] = {name: {} for name in names}
    for (name, path), system in systems.items():
        heard[name][path] = Heard(system.received, plays[path].result())
    return heard


def _our_spans(heard: Heard) -> list[Span]:
    started_s = {}
    spans = []
    for wall_time, body in heard.received:
        if body.get("phase") == "start":
            started_s[body["id"]] = wall_time - heard.began
        elif body.get("phase") == "end" and body["id"] in started_s:
            onset_s = datetime.fromisoformat(body["time"]).timestamp() - heard.began
            offset_s = onset_s + body["offset"] - body["onset"]
            spans.append(Span(onset_s, offset_s, body["label"], started_s[body["id"]]))
    return spans


def _peer_spans(heard: Mapping[Path, Heard], scenes: Recordings, labels: list[str]) -> Found:
    """With the one threshold and shifts that suit this very run best, over all rooms."""
    scores = {}
    received_s = {}
    for path, (received, began) in heard.items():
        windows = [message for message in received if message.wall_time > began]
        scores[path] = np.array([message.body for message in windows])
        received_s[path] = [message.wall_time - began for message in windows]
    found: dict[Path, list[Span]] = {path: [] for path in heard}
    for path, spans in scenes.best_threshold(scores, labels, HOP_S).items():
        for span in spans:
            deciding = round((span.started_s or 0) / HOP_S) - 1
            found[path].append(replace(span, started_s=received_s[path][deciding], ended_s=None))
    return found


def _delays_ms(reference: Found, found: Found) -> Delays:
    """Of the events that count toward event F."""
    delays_ms = {}
    for path, truths in reference.items():
        for label in {truth.label for truth in truths}:
            labelled = [truth for truth in truths if truth.label == label]
            guesses = [guess for guess in found[path] if guess.label == label]
            for truth, guess in match(labelled, guesses, COLLAR_S):
                assert guess.started_s is not None
                delays_ms[path, truth] = 1000 * (guess.started_s - truth.onset_s)
    return delays_ms


def _compare(ours: Sequence[float], peers: Sequence[float]) -> list[str]:
    """Both medians, and their ratio."""
    our_ms = np.median(ours)
    peer_ms = np.median(peers)
    return [f"{our_ms:.0f}", f"{peer_ms:.0f}", f"{our_ms / peer_ms:.2f}"]


def report_delay(ours: Sequence[str], rooms: Sequence[Room], yamnet: Path) -> None:
    heard = _listen([*ours, PEER], rooms, yamnet)
    scenes = Recordings({room.path: room.reference for room in rooms}, {})
    found = {PEER: _peer_spans(heard[PEER], scenes, list(Yamnet(yamnet).classes))}
    for name in ours:
        found[name] = {path: _our_spans(in_room) for path, in_room in heard[name].items()}
    delays_ms = {name: _delays_ms(scenes.reference, spans) for name, spans in found.items()}

    n_events = sum(len(room.reference) for room in rooms)
    rows = [
        [name, len(delays_ms[name]), f"{scenes.score(found[name])['event_f']:.2f}"]
        for name in [*ours, PEER]
    ]
    print_markdown(f"Of {n_events} events", ["System", "Matched", "Event F"], rows)

    rows = []
    peer_ms = delays_ms[PEER]
    for name in ours:
        our_ms = delays_ms[name]
        medians = _compare(list(our_ms.values()), list(peer_ms.values()))
        rows.append([name, "all that each found", *medians])
        shared = our_ms.keys() & peer_ms.keys()
        medians = _compare([our_ms[key] for key in shared], [peer_ms[key] for key in shared])
        rows.append([name, f"the {len(shared)} that both found", *medians])
    headings = ["System", "Events", "Median, ms", "YAMNet's", "Ratio"]
    print_markdown("Onset to subscriber", headings, rows)
