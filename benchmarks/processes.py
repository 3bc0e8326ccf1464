"""Starts processes, and reads what they cost. Needs Linux."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any


def family(pid: int) -> list[int]:
    """A process and its descendants, such as a daemon's capture process."""
    members = [pid]
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in path.read_text().split():
            members += family(int(child))
    return members


def cpu_seconds(pid: int) -> float:
    """Of the whole family, from the scheduler's count, which misses no short wake-up."""
    nanoseconds = 0
    for member in family(pid):
        for path in Path(f"/proc/{member}/task").glob("*/schedstat"):
            nanoseconds += int(path.read_text().split()[0])
    return nanoseconds / 1e9


def status_megabytes(status: str, field: str) -> float:
    """One field of the text of /proc/PID/status."""
    kilobytes = status.split(f"{field}:")[1].split()[0]
    return int(kilobytes) / 1024


def megabytes(*pids: int) -> float:
    """Resident now, in all."""
    return sum(status_megabytes(Path(f"/proc/{pid}/status").read_text(), "VmRSS") for pid in pids)


class CpuMeter:
    """A family's share of one core, since the meter was made."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._began = time.monotonic()
        self._cpu_before_s = cpu_seconds(pid)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    def share(self) -> float:
        elapsed_s = self.elapsed_s
        return (cpu_seconds(self._pid) - self._cpu_before_s) / elapsed_s


@contextmanager
def started(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def running(
    module: str, *arguments: object, **options: Any
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", module, *arguments]
    return started(command, stdout=subprocess.DEVNULL, **options)
