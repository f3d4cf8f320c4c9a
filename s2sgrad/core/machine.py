"""How much memory there is."""

import os
from pathlib import Path

# Where nothing can be found out.
_ASSUMED = 8 * 2**30


def physical_memory() -> int:
    """In bytes, or the limit of the container if that is less."""
    try:
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return _ASSUMED
    limits = (_first_number(f"/sys/fs/cgroup/{name}") for name in _CONTAINER_LIMITS)
    return min([total, *filter(None, limits)])


def available_memory() -> int:
    """What a process could still take, in bytes."""
    kibibytes = _first_number("/proc/meminfo", after="MemAvailable:")
    return physical_memory() if kibibytes is None else min(1024 * kibibytes, physical_memory())


_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def _first_number(path: str, after: str = "") -> int | None:
    try:
        text = Path(path).read_text()
        return int(text[text.index(after) + len(after) :].split()[0])
    except (OSError, ValueError, IndexError):
        return None
