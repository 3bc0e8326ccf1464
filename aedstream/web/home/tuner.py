"""Feeds one source's live audio to the tuning process, and keeps what that proposes."""

import asyncio
from asyncio.subprocess import Process
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from ...daemon.audio_history import Block
from ...daemon.listener import Listener
from ...daemon.supervisor import Daemon
from ...daemon.worker import Worker
from ...errors import AedstreamError
from ...model.model import Model
from . import saved
from .audio_queue import AudioQueue
from .jobs import model_file, result_of, running
from .proposals import Proposal, Task

# The tuning process wakes this often. Each wake costs it more than the audio does.
_FEED_S = 1.0
_RESTARTED = "aedstream was restarted before it had finished. Nothing was changed."
_NEW_MODEL = "The model changed, by training or by new settings. Nothing was tuned; listen again."
_SOURCE_GONE = "New settings closed the source, so this is from what was heard until then."


class Tuning(msgspec.Struct, frozen=True, kw_only=True):
    """The latest one. notice says why it ended early."""

    version: Literal[1] = 1
    state: Literal["idle", "listening", "finishing", "ended"] = "idle"
    source: str = ""
    notice: str | None = None
    proposal: Proposal | None = None


class Tuner:
    """It runs on the server's loop, and tunes one source at a time."""

    def __init__(self, daemon: Daemon, store: Path, on_change: Callable[[], None]) -> None:
        self._daemon = daemon
        self._store = store
        self._path = store / "tuning.json"
        self._on_change = on_change
        self._tuning = saved.load(self._path, Tuning)
        if self._is_under_way:
            self._tuning = replace(self._tuning, state="ended", notice=_RESTARTED)
        self._queue = AudioQueue(0)
        self._should_finish = asyncio.Event()
        self._job: asyncio.Task[None] | None = None

    @property
    def _is_under_way(self) -> bool:
        return self._tuning.state in ("listening", "finishing")

    def describe(self) -> dict[str, Any]:
        return msgspec.to_builtins(self._tuning) | {
            "heard_s": self._queue.heard_s,
            "wanted_s": self._queue.wanted_s,
            "is_applied": self._is_applied(),
        }

    def start(self, source: str, wanted_s: float) -> None:
        worker = self._daemon.worker_named(source)
        if self._is_under_way:
            if source != self._tuning.source:
                raise AedstreamError(f"{self._tuning.source} is being tuned; finish that first")
            return
        self._change_to(Tuning(state="listening", source=source))
        self._queue = AudioQueue(wanted_s)
        self._should_finish.clear()
        self._job = asyncio.create_task(self._tune(worker))

    def finish(self) -> None:
        if self._tuning.state == "listening":
            self._should_finish.set()
            self._change_to(replace(self._tuning, state="finishing"))

    async def discard(self) -> None:
        """Cancel the listening, or forget its result."""
        job = self._job
        if job:
            job.cancel()
            await asyncio.wait([job])
        if job is self._job:  # or else another has begun meanwhile
            self._change_to(Tuning())

    def _change_to(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._on_change()
        with suppress(OSError):  # on a full disk it is still shown, until a restart
            saved.save(self._path, tuning)

    def _is_applied(self) -> bool:
        worker = self._daemon.workers.get(self._tuning.source)
        if not worker or not self._tuning.proposal:
            return False
        detector = worker.listener.detector
        for change in self._tuning.proposal.changes:
            if change.sensitivity is None:
                if change.label in detector.labels:
                    return False
            elif detector.sensitivity.get(change.label) != change.sensitivity:
                return False
        return True

    async def _tune(self, worker: Worker) -> None:
        listener = worker.listener
        ended = Tuning(state="ended", source=listener.name)
        model = listener.detector.model
        listener.on_audio = partial(self._hear, listener)
        try:
            task = await asyncio.to_thread(self._task_for, worker)
            async with running("tune", msgspec.json.encode(task).decode()) as process:
                with suppress(ConnectionError):  # it has stopped, and its result says why
                    await self._feed(process, listener, model)
                notice = _SOURCE_GONE if self._is_gone(listener) else None
                self._change_to(replace(self._tuning, state="finishing"))
                ended = replace(ended, notice=notice, proposal=await result_of(process, Proposal))
        except AedstreamError as error:
            ended = replace(ended, notice=str(error))
        except OSError as error:
            ended = replace(ended, notice=f"It could not run: {error.strerror}.")
        finally:
            listener.on_audio = None
            self._queue = AudioQueue(0)
        self._change_to(ended)

    def _is_gone(self, listener: Listener) -> bool:
        """Whether new settings have removed its source, or have opened that afresh."""
        worker = self._daemon.workers.get(listener.name)
        return not worker or worker.listener is not listener

    def _hear(self, listener: Listener, block: Block, rate_hz: int) -> None:
        """This alone runs on the source's thread. A muted microphone shows nothing of the room."""
        if self._tuning.state == "listening" and listener.state != "silent":
            self._queue.put(block, rate_hz)

    def _task_for(self, worker: Worker) -> Task:
        listener = worker.listener
        return Task(
            source=listener.name,
            store=str(self._store),
            model=str(model_file(self._store, worker.settings)),
            labels=listener.detector.labels,
            sensitivity=listener.detector.sensitivity,
            merge_gap_s=worker.settings.merge_gap_s,
        )

    async def _feed(self, process: Process, listener: Listener, model: Model) -> None:
        assert process.stdin
        queue = self._queue
        n_minutes_shown = 0
        is_last = False
        while not is_last and process.returncode is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._should_finish.wait(), _FEED_S)
            if listener.detector.model is not model:
                raise AedstreamError(_NEW_MODEL)
            is_last = queue.has_enough or self._is_gone(listener) or self._should_finish.is_set()
            for piece in queue.take():
                process.stdin.write(piece)
                await process.stdin.drain()
            if queue.heard_s // 60 > n_minutes_shown:
                n_minutes_shown = int(queue.heard_s // 60)
                self._on_change()
