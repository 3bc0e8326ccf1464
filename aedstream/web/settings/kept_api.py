"""The API that says what audio is kept, and how much. It names no path and no address."""

import asyncio
import time
from dataclasses import asdict
from typing import Any

from aiohttp import web

from ...daemon.supervisor import Daemon
from ...messages.ranks import name_of, rank_of
from ...sinks.settings import Storage
from ...sources.files import find_audio
from ...store.usage import amount_of, measure_usage
from ..corrections import Corrections


def _measure(storage: Storage) -> dict[str, Any]:
    examples = amount_of(find_audio(Corrections(storage.path).folder))
    return asdict(measure_usage(storage.path)) | {"examples": asdict(examples)}


class KeptApi:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/kept", self._kept)]

    async def _kept(self, _request: web.Request) -> web.Response:
        config = self._daemon.config
        store = None
        if config.store:
            store = self._rules(config.store) | await asyncio.to_thread(_measure, config.store)
        return web.json_response(
            {
                "store": store,
                "is_audio_sent": any(notify.audio for notify in config.notify),
                "now_s": time.time(),
            }
        )

    def _rules(self, storage: Storage) -> dict[str, Any]:
        detectors = self._daemon.detectors().values()
        heard = {label for detector in detectors for label in detector.labels}
        known = {label for model in self._daemon.models() for label in model.all_labels}
        ranked = sorted(known, key=lambda label: (rank_of(label), name_of(label)))
        with_clips = [label for label in ranked if label in heard and storage.keeps_clip(label)]
        without_clips = [label for label in ranked if not storage.keeps_clip(label)]
        return {
            "with_clips": [name_of(label) for label in with_clips],
            "without_clips": [name_of(label) for label in without_clips],
            "is_speech_silenced": not storage.keeps_clip("speech"),
            "lead_in_s": storage.lead_in_s,
            "max_clip_s": storage.max_clip_s,
            "max_mb": storage.max_mb,
            "max_days": storage.max_days,
        }
