"""Writes files atomically, and tells whether a path is safe to overwrite."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str], mode: int = 0o666) -> Iterator[BinaryIO]:
    """Opens a draft, which replaces the file at `path` only once it is complete."""
    final = Path(path).resolve()
    draft = final.with_name(f"{final.name[:100]}.{secrets.token_hex(8)}.draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            try:
                yield file
                file.close()
                os.replace(draft, final)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def is_imported_source(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is an imported module. An export does not count: it may be replaced."""
    modules = (getattr(each, "__dict__", {}) for each in list(sys.modules.values()))
    files = (each.get("__file__") for each in modules if "__format_version__" not in each)
    real = os.path.realpath(path)
    return os.path.exists(real) and any(x and os.path.realpath(x) == real for x in files)
