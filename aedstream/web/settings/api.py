"""The API behind the Settings view: what each source listens for, and how eagerly."""

import asyncio
from typing import Any

from aiohttp import web

from ...daemon.choices import ALL_OTHERS, Change, Selection, has_sensitivity
from ...daemon.supervisor import Daemon
from ...messages import wire
from ...messages.ranks import is_warning
from ..bodies import read_body
from ..guard import refuse
from ..live.board import describe_label
from ..live.feed import LiveFeed
from .kept_api import KeptApi


class _ChangeBody(Change, frozen=True, kw_only=True):
    source: str


def _describe_sensitivity(label: str, chosen: Selection, configured: Selection) -> dict[str, Any]:
    """A label without a sensitivity of its own has None, and follows all the others."""
    return {
        "sensitivity": chosen.sensitivity.get(label),
        "configured_sensitivity": configured.sensitivity.get(label),
    }


class SettingsApi:
    def __init__(self, daemon: Daemon, feed: LiveFeed) -> None:
        self._daemon = daemon
        self._feed = feed

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/sources", self._sources),
            web.get("/api/settings", self._settings),
            web.post("/api/settings", self._change),
            *KeptApi(self._daemon).routes(),
        ]

    async def _sources(self, _request: web.Request) -> web.Response:
        sources = []
        for name, worker in self._daemon.workers.items():
            chosen = self._daemon.choices.of(name).applied_to(worker.configured)
            status = self._daemon.outputs.statuses.get(name)
            sources.append(
                {
                    "name": name,
                    "labels": chosen.labels,
                    "patterns": chosen.model.pattern_labels,
                    "sensitivity": chosen.sensitivity,
                    "status": wire.as_plain(status) if status else None,
                    "warnings_off": [describe_label(label) for label in chosen.warnings_off()],
                    "has_warnings": any(map(is_warning, chosen.labels)),
                }
            )
        return web.json_response({"sources": sources, "store": bool(self._daemon.config.store)})

    async def _settings(self, request: web.Request) -> web.Response:
        return web.json_response(self._describe(request.query.get("source", "")))

    async def _change(self, request: web.Request) -> web.Response:
        body = await read_body(request, _ChangeBody)
        try:
            await asyncio.to_thread(self._daemon.choose, body.source, body)
        except OSError as error:
            return refuse(507, f"nothing was changed, because it cannot be saved: {error.strerror}")
        self._feed.announce("settings")
        return web.json_response(self._describe(body.source))

    def _describe(self, name: str) -> dict[str, Any]:
        """Each value is given as it is now, and as the settings alone have it."""
        configured = self._daemon.worker_named(name).configured
        chosen = self._daemon.choices.of(name).applied_to(configured)
        labels = [
            describe_label(label)
            | _describe_sensitivity(label, chosen, configured)
            | {
                "is_on": label in chosen.labels,
                "is_configured_on": label in configured.labels,
                "has_sensitivity": has_sensitivity(chosen.model, label),
            }
            for label in chosen.model.all_labels
        ]
        labels.sort(key=lambda each: (each["rank"], each["name"]))
        return {
            "source": name,
            "labels": labels,
            "others": _describe_sensitivity(ALL_OTHERS, chosen, configured),
            "are_choices_unreadable": self._daemon.choices.is_unreadable,
        }
