"""The cache on disk. It is disposable: whatever goes wrong with it only costs a compilation."""

import contextlib
import functools
import hashlib
import marshal
import os
import re
import stat
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from s2sgrad.core.files import replacing

MOST_BYTES = 2**30
_SUFFIX = ".entry"
_OURS = re.compile(r"[0-9a-f]{64}\.entry(\.\w+\.draft)?")


def folder() -> Path:
    if chosen := os.environ.get("S2SGRAD_CACHE_DIR"):
        return Path(chosen)
    home = Path(os.path.expanduser("~"))
    usual = {"darwin": home / "Library/Caches", "win32": home / "AppData/Local"}
    return Path(
        os.environ.get("XDG_CACHE_HOME") or usual.get(sys.platform, home / ".cache"), "s2sgrad"
    )


def digest(*parts: object) -> str:
    """Hashes the parts together with the version of the compiler, to give a cache key."""
    return hashlib.sha256(ascii((_compiler(), parts)).encode()).hexdigest()


def _stamps() -> list[tuple[str, int, int]]:
    files = sorted(map(str, Path(__file__).parents[1].rglob("*.py")))
    return [(each, (status := os.stat(each)).st_size, status.st_mtime_ns) for each in files]


# After an upgrade, a process that was already running must not pass for the new version.
_AT_IMPORT = _stamps()


@functools.cache
def _compiler() -> str:
    stamps = _AT_IMPORT, _stamps()
    versions = [import_module(name).__version__ for name in ("numpy", "scipy")]
    return hashlib.sha256(ascii((stamps, versions, sys.version)).encode()).hexdigest()


def read(key: str) -> Any:
    """Returns the entry, or None if it is missing or damaged."""
    path = folder() / f"{key}{_SUFFIX}"
    try:
        with open(path, "rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, _, text = file.read().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(key, text):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return marshal.loads(text)


def _is_private(status: os.stat_result) -> bool:
    """An entry holds machine code, so one that another user could have written is not run."""
    return not hasattr(os, "getuid") or (
        status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    )


def write(key: str, entry: Any) -> None:
    text, place = marshal.dumps(entry), folder()
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Keys are random, so this is one small write in sixteen.
        if key.startswith("0") or len(text) > MOST_BYTES // 256:
            _trim(MOST_BYTES - len(text))
        with replacing(place / f"{key}{_SUFFIX}", mode=0o600) as file:
            file.write(_checksum(key, text) + b"\n" + text)


def _checksum(key: str, text: bytes) -> bytes:
    return hashlib.sha256(key.encode() + text).hexdigest().encode()


def entries() -> dict[Path, os.stat_result]:
    """Lists the entries, and the drafts of writers that were killed, but no other file."""
    found = {}
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for path in filter(lambda each: _OURS.fullmatch(each.name), folder().iterdir()):
            # Another process may be trimming too.
            with contextlib.suppress(FileNotFoundError):
                found[path] = path.stat()
    return found


def clear() -> None:
    _trim(-1)


def _trim(most_bytes: int) -> None:
    """Drop the entries that have gone unused for longest."""
    total = 0
    for path, status in sorted(entries().items(), key=lambda entry: -entry[1].st_mtime):
        total += status.st_size
        if total > most_bytes:
            path.unlink(missing_ok=True)
