"""Gives memory that has been freed back to the system."""

import ctypes
import platform


def release_free_memory() -> None:
    """glibc keeps what is freed between blocks that are in use, as a reload's old detectors are."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
