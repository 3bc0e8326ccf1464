"""Runs a long job in another process, which gives way to listening and ends with the daemon."""

import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from ...daemon.settings import SourceSettings
from ...errors import AedstreamError
from ...store.models import RetrainedModels
from ..children import child

_NICENESS = 10
# A job that exits with this has printed a sentence for the page, in place of its result.
_REFUSED = 3
Result = TypeVar("Result")


def model_file(store: Path, source: SourceSettings) -> Path:
    """The one that the source listens with, for a job to load."""
    models = RetrainedModels(store, source.model)
    try:
        return models.latest() or models.base
    except AedstreamError:
        raise AedstreamError("The model's file cannot be read. Check that it is there.") from None


@asynccontextmanager
async def running(module: str, *arguments: str) -> AsyncIterator[Process]:
    """module is one beside this. What it writes to stderr goes to the daemon's log."""
    # In a group of its own, it does not get the Ctrl-C that is meant for the daemon.
    options = {"stdin": PIPE, "stdout": PIPE, "process_group": 0}
    async with child(f"{__package__}.{module}", *arguments, **options) as process:
        os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)
        yield process


async def result_of(process: Process, kind: type[Result]) -> Result:
    """End its input, and wait for what it prints."""
    output, _ = await process.communicate(b"")
    if process.returncode == _REFUSED:
        raise AedstreamError(output.decode())
    if process.returncode:
        raise AedstreamError("It stopped unexpectedly. The log of aedstream may say why.")
    return msgspec.json.decode(output, type=kind)


class RefusalError(Exception):
    """Why a job has no result, as a sentence for the page."""


def print_result(job: Callable[[], object]) -> None:
    """The job's own process calls this."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the daemon was killed, end quietly
    try:
        sys.stdout.buffer.write(msgspec.json.encode(job()))
    except RefusalError as refusal:
        sys.stdout.buffer.write(str(refusal).encode())
        sys.exit(_REFUSED)
    except AedstreamError as error:
        sys.exit(f"aedstream: {error}")  # it may hold a path, so it is for the log alone
