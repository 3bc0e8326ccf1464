"""Prometheus metrics at /metrics, and a health check at /health."""

import json
import socket
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, get_args

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..errors import AedstreamError
from ..messages.events import State, Status
from ..urls import is_loopback, names_this_machine, split_address
from .outputs import Outputs

# A status is due every second. One this old says nothing about the present.
_STALE_S = 5


class _Collector(Collector):
    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs

    def collect(self) -> Iterator[Metric]:
        statuses = list(self._outputs.statuses.values())
        for kind, name, text, field in (
            (GaugeMetricFamily, "level_dbfs", "RMS level", "level_dbfs"),
            (CounterMetricFamily, "dropped_seconds", "Audio that went missing", "dropped_seconds"),
            (CounterMetricFamily, "overruns", "Buffers that overflowed", "overruns"),
        ):
            metric = kind(f"aedstream_{name}", text, labels=["source"])
            for status in statuses:
                metric.add_metric([status.source], getattr(status, field))
            yield metric
        audio = CounterMetricFamily("aedstream_audio_seconds", "Audio analysed", labels=["source"])
        for status in statuses:
            audio.add_metric([status.source], round(status.clock - status.dropped_seconds, 3))
        states = GaugeMetricFamily(
            "aedstream_state", "1 for the current one", labels=["source", "state"]
        )
        for status in statuses:
            for state in get_args(State):
                states.add_metric([status.source, state], status.state == state)
        events = CounterMetricFamily(
            "aedstream_events", "Events started", labels=["source", "label"]
        )
        for key, count in list(self._outputs.counts.items()):
            events.add_metric(key, count)
        drops = CounterMetricFamily("aedstream_dropped_messages", "By an output", labels=["sink"])
        for name, count in self._outputs.drops().items():
            drops.add_metric([name], count)
        yield from (audio, states, events, drops)


def check_health(outputs: Outputs) -> dict[str, Any]:
    """Healthy means that every source is listening, and that every output can deliver."""
    sources = {name: _state_of(outputs.statuses.get(name)) for name in outputs.sources}
    failing = outputs.failing()
    return {
        "healthy": set(sources.values()) == {"listening"} and not failing,
        "sources": sources,
        "store_failing": outputs.store.failing if outputs.store else None,
        "failing_outputs": failing,
    }


def _state_of(status: Status | None) -> str:
    if status is None:
        return "starting"
    is_stale = (datetime.now(UTC) - status.time).total_seconds() > _STALE_S
    return "lost" if is_stale else status.state


class MetricsServer(ThreadingHTTPServer):
    def __init__(self, address: str, outputs: Outputs) -> None:
        host, port = split_address(address)
        registry = CollectorRegistry()
        registry.register(_Collector(outputs))
        ProcessCollector(registry=registry)

        class Handler(BaseHTTPRequestHandler):
            timeout = 5

            def do_GET(self) -> None:
                path, kind = self.path.partition("?")[0], "application/json"
                if is_loopback(host) and not names_this_machine(self.headers.get("Host", "")):
                    return self.send_error(403)
                if path == "/metrics":
                    code, body, kind = 200, generate_latest(registry), CONTENT_TYPE_LATEST
                elif path == "/health":
                    health = check_health(outputs)
                    code, body = 200 if health["healthy"] else 503, json.dumps(health).encode()
                else:
                    return self.send_error(404)
                self.send_response(code)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(body)
                return None

            def log_message(self, *_: object) -> None:
                pass

        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), Handler)
        except OSError as error:
            raise AedstreamError(f"cannot serve metrics on {address}: {error.strerror}") from None
        threading.Thread(target=self.serve_forever, name="metrics", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
