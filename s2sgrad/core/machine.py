"""Finds how much memory the machine has, and how much of it is free."""

import os
from pathlib import Path

# In bytes, on a system that does not tell.
_ASSUMED = 8 * 2**30


def physical_memory() -> int:
    """Returns the bytes of RAM, or the container's limit if that is less."""
    try:
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return _ASSUMED
    limits = (_first_number(f"/sys/fs/cgroup/{name}") for name in _CONTAINER_LIMITS)
    return min([total, *filter(None, limits)])


def available_memory() -> int:
    """Returns the bytes that a process could still allocate."""
    kibibytes = _first_number("/proc/meminfo", after="MemAvailable:")
    return physical_memory() if kibibytes is None else min(1024 * kibibytes, physical_memory())


_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def _first_number(path: str, after: str = "") -> int | None:
    try:
        text = Path(path).read_text()
        return int(text[text.index(after) + len(after) :].split()[0])
    except (OSError, ValueError, IndexError):
        return None
