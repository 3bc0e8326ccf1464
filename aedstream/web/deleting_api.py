"""The API that deletes. Asking twice is harmless: the second answer has counts of zero."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

from aiohttp import web
from msgspec import Meta

from ..daemon.supervisor import Daemon
from ..deleting.events import delete_events, preview_events
from ..deleting.examples import delete_examples, find_example
from ..deleting.labels import delete_label, preview_label
from ..deleting.outcome import Outcome
from ..errors import AedstreamError
from ..settings_file import Settings
from ..store.database import DATABASE
from ..store.guest import UnwritableError
from ..store.selection import Selection
from .bodies import read_body
from .guard import refuse
from .home.answers import Answers
from .live.feed import LiveFeed, Topic
from .teach.retrainer import Retrainer

log = logging.getLogger(__name__)
_Time = Annotated[datetime, Meta(tz=True)]
_Name = Annotated[str, Meta(min_length=1)]
_WAKE_S = 0.05
_UNWRITABLE = "the store cannot be changed just now; try again, or see the daemon's log"


class _RangeBody(Settings, frozen=True, kw_only=True):
    """most_events is how many the user agreed to."""

    since: _Time
    until: _Time
    source: _Name | None = None
    label: _Name | None = None
    most_events: int | None = None
    dry_run: bool = False


class _ExampleBody(Settings, frozen=True, kw_only=True):
    folder: str
    name: str


class _LabelBody(Settings, frozen=True, kw_only=True):
    label: _Name
    with_events: bool = False
    dry_run: bool = False


class DeletingApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed, retrainer: Retrainer) -> None:
        self._daemon = daemon
        self._folder = folder
        self._feed = feed
        # Deletions take turns anyway, and those that wait should not each hold a thread.
        self._turn = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(r"/api/events/{number:\d{1,18}}/delete", self._delete_event),
            web.post("/api/delete", self._delete_range),
            web.post("/api/examples/delete", self._delete_example),
            web.post("/api/labels/delete", self._delete_label),
        ]

    async def _delete_event(self, request: web.Request) -> web.Response:
        selection = Selection(numbers=(int(request.match_info["number"]),))
        work = partial(delete_events, self._folder, selection)
        return await self._change(work, "history", "training")

    async def _delete_range(self, request: web.Request) -> web.Response:
        body = await read_body(request, _RangeBody)
        if body.since >= body.until:
            raise AedstreamError("the start must come before the end")
        selection = Selection(
            since_s=body.since.timestamp(),
            until_s=body.until.timestamp(),
            source=body.source,
            labels=(body.label,) if body.label else (),
        )
        if body.dry_run:
            return await self._answer(partial(preview_events, self._folder, selection))

        def work() -> Outcome:
            agreed = body.most_events
            if agreed is not None and preview_events(self._folder, selection).n_events > agreed:
                raise AedstreamError("more sounds have come into that time, so nothing was deleted")
            return delete_events(self._folder, selection)

        return await self._change(work, "history", "listening", "training")

    async def _delete_example(self, request: web.Request) -> web.Response:
        body = await read_body(request, _ExampleBody)

        def work() -> Outcome:
            path = find_example(self._folder, body.folder, body.name)
            return delete_examples(self._folder, [path]) if path else Outcome()

        return await self._change(work, "training")

    async def _delete_label(self, request: web.Request) -> web.Response:
        body = await read_body(request, _LabelBody)
        arguments = self._folder, body.label
        if body.dry_run:
            work = partial(preview_label, *arguments, with_events=body.with_events)
            return await self._answer(work)
        work = partial(delete_label, *arguments, with_events=body.with_events, reload=self._reload)
        return await self._change(work, "history", "training", "settings")

    def _reload(self) -> None:
        self._daemon.reload(self._daemon.config)

    async def _change(self, work: Callable[[], Outcome], *topics: Topic) -> web.Response:
        async with self._turn:
            waking = asyncio.create_task(self._keep_store_awake())
            try:
                answer = await self._answer(work)
                await asyncio.to_thread(Answers(self._folder).forget_deleted)
                return answer
            finally:
                waking.cancel()
                self._feed.announce(*topics)

    async def _keep_store_awake(self) -> None:
        """A deletion ends only when the store's thread has emptied the write-ahead log."""
        while store := self._daemon.outputs.store:
            await asyncio.sleep(_WAKE_S)
            store.wake()

    async def _answer(self, work: Callable[[], Outcome]) -> web.Response:
        if not (self._folder / DATABASE).is_file():
            return refuse(503, _UNWRITABLE)
        try:
            outcome = await asyncio.to_thread(work)
        except UnwritableError as error:
            log.error("%s", error)
            return refuse(503, _UNWRITABLE)
        answer: dict[str, object] = {
            "events": outcome.n_events,
            "clips": outcome.n_clips,
            "examples": len(outcome.examples),
        }
        if outcome.notes:
            answer["notes"] = outcome.notes
        return web.json_response(answer)
