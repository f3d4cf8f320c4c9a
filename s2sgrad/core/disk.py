"""The cache on disk. It is disposable: whatever goes wrong with it only costs a compilation."""

import contextlib
import functools
import hashlib
import json
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

MOST_BYTES = 2**30
_SUFFIX = ".entry"


def folder() -> Path:
    if chosen := os.environ.get("S2SGRAD_CACHE_DIR"):
        return Path(chosen)
    home = Path(os.path.expanduser("~"))
    usual = {"darwin": home / "Library/Caches", "win32": home / "AppData/Local"}
    return Path(
        os.environ.get("XDG_CACHE_HOME") or usual.get(sys.platform, home / ".cache"), "s2sgrad"
    )


def digest(*parts: object) -> str:
    """A key for these parts, and for the very code that is compiling them."""
    return hashlib.sha256(ascii((_compiler(), parts)).encode()).hexdigest()


@functools.cache
def _compiler() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    stamps = [
        (str(each), status.st_size, status.st_mtime_ns)
        for each in files
        for status in [each.stat()]
    ]
    versions = [import_module(name).__version__ for name in ("numpy", "scipy")]
    return hashlib.sha256(ascii((stamps, versions, sys.version)).encode()).hexdigest()


def read(key: str) -> Any:
    """None for an entry that is missing or damaged."""
    path = folder() / f"{key}{_SUFFIX}"
    try:
        # An entry holds machine code, so one that another user could have written is not run.
        if hasattr(os, "getuid") and path.stat().st_uid != os.getuid():
            return None
        checksum, _, text = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(key, text):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return json.loads(text)


def write(key: str, entry: Any) -> None:
    """Readers see all of the entry or none of it."""
    text, place = json.dumps(entry).encode(), folder()
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(f".draft{_SUFFIX}", dir=place)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, text) + b"\n" + text)
            os.replace(draft, place / f"{key}{_SUFFIX}")
        finally:
            Path(draft).unlink(missing_ok=True)
        # Keys are random, so this is one write in sixteen.
        if key.startswith("0"):
            _trim(place)


def _checksum(key: str, text: bytes) -> bytes:
    return hashlib.sha256(key.encode() + text).hexdigest().encode()


def _trim(place: Path) -> None:
    """Drop the entries that have gone unused for longest."""
    entries, total = [(each.stat(), each) for each in place.glob(f"*{_SUFFIX}")], 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
