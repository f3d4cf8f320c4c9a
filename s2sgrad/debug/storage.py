"""Saves and loads reports as `.npz` files. docs/debugging.md describes the format."""

import json
import os
import zipfile
import zlib
from collections import namedtuple
from dataclasses import astuple
from types import SimpleNamespace
from typing import Any

import numpy as np

from s2sgrad.core.errors import Location, ReportFileError
from s2sgrad.core.files import replacing
from s2sgrad.core.records import Complex, Packed
from s2sgrad.core.trees import children, leaves_of, nodes
from s2sgrad.debug.logs import Logs, Site
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.specs import is_supported

FORMAT, VERSION = "s2sgrad gradient report", 1

_ARRAYS = {"records": np.int64, "integers": np.int64, "values": np.float64, "gradients": np.float64}
# What NumPy, `zipfile` and `json` raise on bytes that are not what they should be.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def save(logs: Logs, path: str | os.PathLike[str]) -> None:
    sites = json.dumps(list(map(_encoded_site, logs.sites)))
    arrays = {name: getattr(logs, name) for name in _ARRAYS}
    with replacing(path) as file:
        np.savez(file, format=FORMAT, format_version=VERSION, sites=sites, **arrays)


def load(path: str | os.PathLike[str]) -> Logs:
    with open(path, "rb") as file:
        try:
            return _read(file)
        except ReportFileError as error:
            raise ReportFileError(f"{os.fspath(path)} {error}") from None
        except _DAMAGE as error:
            cause = f"{type(error).__name__}: {error}"
            raise ReportFileError(f"{os.fspath(path)} is a damaged report ({cause})") from None


def _read(file: Any) -> Logs:
    if file.read(2) != b"PK":
        raise ReportFileError("is not a gradient report: it is no .npz file")
    file.seek(0)
    with np.load(file, allow_pickle=False) as archive:
        if "format" not in archive or str(archive["format"]) != FORMAT:
            raise ReportFileError("is not a gradient report: Report.save did not write it")
        if (version := int(archive["format_version"])) != VERSION:
            raise ReportFileError(
                f"has format version {version}, but this s2sgrad reads {VERSION}: upgrade it"
            )
        sites = list(map(_decoded_site, json.loads(str(archive["sites"]))))
        arrays = [archive[name].astype(dtype, casting="equiv") for name, dtype in _ARRAYS.items()]
    logs = Logs(sites, *arrays)
    _check(logs)
    return logs


def _check(logs: Logs) -> None:
    """Checks that each record ends just where the next begins, so that every one can be read."""
    numbers, at_integer, at_float = logs.records.T.copy()
    integer_ends = np.append(at_integer, len(logs.integers))
    float_ends = np.append(at_float, len(logs.values))
    ranks = [each.ndim for each in (logs.records, logs.integers, logs.values)]
    is_whole = ranks == [2, 1, 1] and logs.gradients.shape == logs.values.shape
    is_whole &= integer_ends[0] == float_ends[0] == 0 and (numbers >= 0).all()
    for number in np.unique(numbers):
        ours = numbers == number
        for dtype, rank in logs.sites[number].leaves:
            shapes = logs.integers[at_integer[ours, None] + np.arange(rank)]
            is_whole &= (shapes >= 0).all()
            at_integer[ours] += rank
            (at_float if dtype.kind == "f" else at_integer)[ours] += shapes.prod(1)
    is_whole &= (at_integer == integer_ends[1:]).all() and (at_float == float_ends[1:]).all()
    if not is_whole:
        raise ValueError("its arrays do not fit each other")


def _encoded_site(site: Site) -> Any:
    return {
        "name": site.name,
        "location": astuple(site.location),
        "tree": _encoded(site.tree),
        "leaves": [[dtype.name, rank] for dtype, rank in site.leaves],
    }


def _decoded_site(entry: Any) -> Site:
    types = [(np.dtype(str(name)), int(rank)) for name, rank in entry["leaves"]]
    name, tree = entry["name"], _decoded(entry["tree"])
    positions = [each.position for each in leaves_of(Output, tree)]
    is_typed = all(is_supported(dtype) and 0 <= rank <= 64 for dtype, rank in types)
    if not (is_typed and positions == list(range(len(types))) and isinstance(name, str | None)):
        raise ValueError(f"the description of {name!r} makes no sense")
    return Site(name, Location(*entry["location"]), tree, types)


def _encoded(tree: Any) -> Any:
    """Code cannot be stored: an object keeps only its attributes, and a function is None."""
    if isinstance(tree, Output):
        return ["leaf", tree.position]
    if isinstance(tree, Packed):
        return ["numbers", tree.values.position]
    if (items := children(tree)) is None:
        tree = tree.item() if isinstance(tree, np.generic) else tree
        return ["constant", tree if isinstance(tree, str | int | float) else None]
    parts = list(map(_encoded, items.values()))
    if isinstance(tree, dict):
        keys = [each if _is_storable(each) else repr(each) for each in items]
        return ["dict", parts, list(map(_encoded, keys))]
    if hasattr(tree, "_fields"):
        return ["namedtuple", parts, tree._fields]
    kind = {tuple: "tuple", list: "list", Complex: "complex"}.get(type(tree))
    return [kind, parts] if kind else ["object", parts, list(items)]


def _is_storable(key: Any) -> bool:
    """An object would come back as a `SimpleNamespace`, which cannot be a key."""
    return all(isinstance(x, tuple | str | int | float | np.integer | None) for x in nodes(key))


def _decoded(entry: Any) -> Any:
    match entry:
        case ["leaf", int(position)]:
            return Output(position)
        case ["numbers", int(position)]:
            return Packed(Output(position))
        case ["constant", str() | int() | float() | None as constant]:
            return constant
        case ["tuple", parts]:
            return tuple(map(_decoded, parts))
        case ["list", parts]:
            return list(map(_decoded, parts))
        case ["complex", parts]:
            return Complex(*map(_decoded, parts))
        case ["dict", parts, keys]:
            return dict(zip(map(_decoded, keys), map(_decoded, parts), strict=True))
        case ["namedtuple", parts, fields]:
            return namedtuple("Stored", fields, rename=True)(*map(_decoded, parts))
        case ["object", parts, names]:
            return SimpleNamespace(**dict(zip(names, map(_decoded, parts), strict=True)))
    raise ValueError("a structure is of no known kind")
