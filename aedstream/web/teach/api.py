"""The API behind the Teach view: names, examples, retraining and undoing it."""

import asyncio
from pathlib import Path
from typing import Any

from aiohttp import web

from ...daemon.supervisor import Daemon
from ...errors import AedstreamError
from ..bodies import ExampleBody, TrainBody, UndoBody, read_body
from ..corrections import Corrections
from ..examples import find_example, list_examples
from ..guard import refuse
from ..live.board import describe_label
from ..live.feed import LiveFeed
from .retrainer import Retrainer
from .sound_names import choose_label
from .takes import Takes
from .taught import configured_labels, describe_taught


class TeachApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed, retrainer: Retrainer) -> None:
        self._daemon = daemon
        self._feed = feed
        self._corrections = Corrections(folder)
        self._takes = Takes(self._corrections)
        self._retrainer = retrainer
        retrainer.on_change = lambda: feed.announce("training")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/examples/name", self._check_name),
            web.get("/api/examples/audio", self._audio),
            web.post("/api/examples", self._add_example),
            web.get("/api/training", self._training),
            web.post("/api/training", self._retrain),
            web.post("/api/training/undo", self._undo),
        ]

    def _describe_name(self, typed: str) -> dict[str, Any]:
        models = self._daemon.models()
        saved_labels = sorted({each.label for each in list_examples(self._corrections.folder)})
        label = choose_label(typed, models, saved_labels)
        is_built_in = any(label in configured_labels(model) for model in models)
        return describe_label(label) | {"is_built_in": is_built_in}

    async def _check_name(self, request: web.Request) -> web.Response:
        typed = request.query.get("typed", "")
        return web.json_response(await asyncio.to_thread(self._describe_name, typed))

    async def _audio(self, request: web.Request) -> web.StreamResponse:
        names = request.query.get("folder", ""), request.query.get("name", "")
        path = await asyncio.to_thread(find_example, self._corrections.folder, *names)
        if not path:
            return refuse(404, "that example has been deleted")
        return web.FileResponse(path)

    async def _add_example(self, request: web.Request) -> web.Response:
        body = await read_body(request, ExampleBody)
        listener = self._daemon.worker_named(body.source).listener
        sound = await asyncio.to_thread(self._describe_name, body.label)
        advice = await asyncio.to_thread(self._takes.save, listener, sound["label"], body.seconds)
        self._feed.announce("training")
        return web.json_response({"advice": advice})

    def _describe(self) -> dict[str, Any]:
        state = self._retrainer.describe()
        detectors = self._daemon.detectors()
        taught = describe_taught(list_examples(self._corrections.folder), detectors)
        return state | taught | {"corrections": self._corrections.counts()}

    async def _training(self, _request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._describe))

    async def _retrain(self, request: web.Request) -> web.Response:
        body = await read_body(request, TrainBody)
        state = await asyncio.to_thread(self._describe)
        groups = state["groups"]
        can_learn = any(group["can_learn"] for group in groups)
        must_forget = state["n_deleted"] or any(not group["examples"] for group in groups)
        if can_learn or must_forget:
            await self._retrainer.start(body.model)
        elif groups:
            raise AedstreamError(
                "nothing can be learnt from these examples. Add some of another sound"
            )
        else:
            raise AedstreamError("there is nothing to learn yet. Add an example first")
        return await self._training(request)

    async def _undo(self, request: web.Request) -> web.Response:
        body = await read_body(request, UndoBody)
        return web.json_response({"was_undone": await self._retrainer.undo(body.model)})
