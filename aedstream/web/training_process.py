"""Runs retrain.py in another process, so that listening goes on."""

import asyncio
import sys
from collections.abc import Callable
from pathlib import Path

from ..errors import AedstreamError
from ..store.models import RetrainedModels
from .training_record import STAGE_PREFIX


async def train_apart(
    corrections: Path,
    models: RetrainedModels,
    output: Path,
    on_stage: Callable[[str], None] = lambda _stage: None,
) -> None:
    current = await asyncio.to_thread(models.latest) or models.base
    own_labels = await asyncio.to_thread(models.own_labels)
    command = [sys.executable, "-P", "-m", f"{__package__}.retrain"]
    paths = [corrections, models.base, current, output]
    process = await asyncio.create_subprocess_exec(
        *command,
        *paths,
        *own_labels,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    assert process.stderr
    last_words = ""
    try:
        async for raw_line in process.stderr:
            line = raw_line.decode(errors="replace").strip()
            if line.startswith(STAGE_PREFIX):
                on_stage(line.removeprefix(STAGE_PREFIX))
            else:
                last_words = line
        status = await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if status < 0:
        raise AedstreamError("training was killed")
    if status:
        raise AedstreamError(last_words)
