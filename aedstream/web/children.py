"""Runs one of the page's modules in another process, so that listening goes on."""

import asyncio
import sys
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any


@asynccontextmanager
async def child(module: str, *arguments: str | Path, **options: Any) -> AsyncIterator[Process]:
    """options are those of Popen. The process is killed if it outlasts the block."""
    command = [sys.executable, "-P", "-m", module, *arguments]
    process = await asyncio.create_subprocess_exec(*command, **options)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
