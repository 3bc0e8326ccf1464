"""The API for the groups of sounds that keep coming: searching for them, and answering each."""

import asyncio
import sqlite3
from datetime import tzinfo
from pathlib import Path
from statistics import median
from typing import Any, Literal

from aiohttp import web

from ...daemon.supervisor import Daemon
from ...errors import AedstreamError
from ...labels.dataset import DENIAL
from ...local_time import zone_named
from ...messages.events import UNCLAIMED
from ...messages.ranks import is_warning, name_of
from ...settings_file import Settings
from ...training.home.discover.hours import as_ranges, usual_hours
from ..bodies import read_body
from ..corrections import Corrections
from ..examples import list_examples
from ..live.feed import LiveFeed
from ..teach.sound_names import choose_label
from .answers import Answers
from .groups import Events, Findings, Group
from .jobs import model_file, result_of, running

_GROUP = "/api/groups/{id:[0-9a-f]+}"
# Enough to tell what a group is.
_N_PLAYED = 3


class _AnswerBody(Settings, frozen=True, kw_only=True):
    """label is the name, or with deny what the group is not."""

    answer: Literal["name", "deny", "ignore", "undo"]
    label: str = ""


class DiscoverApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed) -> None:
        self._daemon = daemon
        self._folder = folder
        self._feed = feed
        self._answers = Answers(folder)
        self._search: asyncio.Task[None] | None = None
        self._problem: str | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/groups", self._groups),
            web.post("/api/groups/search", self._start_search),
            web.post(_GROUP, self._answer),
            web.get(_GROUP + r"/sounds/{number:\d{1,18}}", self._audio),
        ]

    async def _groups(self, request: web.Request) -> web.Response:
        zone = zone_named(request.query.get("timezone"))
        # Read first, so that the groups are never older than the end of a search.
        state = {"is_searching": self._search is not None, "problem": self._problem}
        return web.json_response(state | await asyncio.to_thread(self._describe, zone))

    def _describe(self, zone: tzinfo) -> dict[str, Any]:
        findings, events = self._answers.current()
        detectors = self._daemon.detectors()
        assert self._daemon.config.store
        return {
            "searched_at": findings.searched_at,
            "n_clips": findings.n_clips,
            "groups": [self._describe_group(group, events, zone) for group in findings.groups],
            "unnamed_sounds": {
                "is_on": any(UNCLAIMED in each.labels for each in detectors.values()),
                "sources": [
                    name for name, each in detectors.items() if UNCLAIMED in each.model.labels
                ],
                "keeps_clips": self._daemon.config.store.keeps_clip(UNCLAIMED),
            },
        }

    def _describe_group(self, group: Group, events: Events, zone: tzinfo) -> dict[str, Any]:
        times_s = [events[sound.number]["time"] for sound in group.sounds]
        heard_as = group.heard_as
        return {
            "id": group.id,
            "count": len(group.sounds),
            "first": min(times_s),
            "last": max(times_s),
            "length_s": median(sound.offset_s - sound.onset_s for sound in group.sounds),
            "hours": as_ranges(usual_hours(times_s, zone)),
            "sources": sorted({events[sound.number]["source"] for sound in group.sounds}),
            "heard_as": heard_as and {"label": heard_as, "name": name_of(heard_as)},
            "can_deny": heard_as is not None and self._can_deny(heard_as),
            "typical": [sound.number for sound in group.typical[:_N_PLAYED]],
            "is_ignored": group.is_ignored,
            "name": group.label and name_of(group.label.removeprefix(DENIAL)),
            "is_denied": bool(group.label and group.label.startswith(DENIAL)),
            "n_examples": len(group.examples),
        }

    def _can_deny(self, label: str) -> bool:
        """One tap must not teach a warning away, and only a class of the forests can learn."""
        return not is_warning(label) and any(
            label in model.labels for model in self._daemon.models()
        )

    def _name(self, group_id: str, typed: str) -> None:
        examples = list_examples(Corrections(self._folder).folder)
        label = choose_label(
            typed, self._daemon.models(), sorted({each.label for each in examples})
        )
        self._answers.name(group_id, label)

    async def _start_search(self, _request: web.Request) -> web.Response:
        if not self._search:
            self._problem = None
            self._search = asyncio.create_task(self._run_search())
            self._feed.announce("training")
        return web.json_response({})

    async def _run_search(self) -> None:
        try:
            earlier, _ = await asyncio.to_thread(self._answers.current)
            n_answered = sum(group.is_answered for group in earlier.groups)
            first_source = self._daemon.config.sources[0]
            model = await asyncio.to_thread(model_file, self._folder, first_source)
            arguments = map(str, (self._folder, model, n_answered))
            async with running("discover", *arguments) as process:
                found = await result_of(process, Findings)
            await asyncio.to_thread(self._answers.add, found)
        except AedstreamError as error:
            self._problem = str(error)
        except OSError as error:
            self._problem = f"The groups could not be saved: {error.strerror}."
        except sqlite3.Error:
            self._problem = "The store cannot be read. Try again in a moment."
        finally:
            self._search = None
            self._feed.announce("training")

    async def _answer(self, request: web.Request) -> web.Response:
        body = await read_body(request, _AnswerBody)
        group_id = request.match_info["id"]
        if body.answer == "name":
            await asyncio.to_thread(self._name, group_id, body.label)
        elif body.answer == "deny":
            if not self._can_deny(body.label):
                raise AedstreamError("that sound cannot be corrected here")
            await asyncio.to_thread(self._answers.name, group_id, DENIAL + body.label)
        elif body.answer == "ignore":
            await asyncio.to_thread(self._answers.ignore, group_id)
        else:
            await asyncio.to_thread(self._answers.undo, group_id)
        self._feed.announce("training")
        return web.json_response({})

    async def _audio(self, request: web.Request) -> web.Response:
        group_id = request.match_info["id"]
        number = int(request.match_info["number"])
        try:
            audio = await asyncio.to_thread(self._answers.audio_of, group_id, number)
        except AedstreamError:
            audio = None
        if not audio:
            raise web.HTTPNotFound
        return web.Response(body=audio, content_type="audio/wav")
