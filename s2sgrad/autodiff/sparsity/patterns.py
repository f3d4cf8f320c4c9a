"""Finds which entries of a Jacobian exist, and keeps that for the next call.

A probe tells the first and the last column of one colour that each row depends on. If they are the
same for every row and colour, the colouring is valid and the probes have shown the whole pattern.
If not, each clash is a new entry, and the columns are coloured again.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from s2sgrad.autodiff.fragments import Compiler, fragment
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.autodiff.sparsity.colouring import colour
from s2sgrad.autodiff.sparsity.probes import probe_of
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.optimize.pipeline import clean_up
from s2sgrad.primitives.creation import size

POSITION = np.dtype(np.int32)


@dataclass(frozen=True)
class Pattern:
    """Compressed by rows. `places` finds each entry in a table with a row for each colour."""

    colours: Any
    count: int
    indices: Any
    indptr: Any
    places: Any


class Detector:
    """For the only output of `function`, by the parameter at `position`."""

    def __init__(
        self,
        function: Function,
        position: int,
        compile_: Compiler,
        *,
        uses_zeros: bool,
        transposed: bool = False,
    ) -> None:
        """Only if the matrix is not itself differentiated may it leave out what `uses_zeros`."""

        def tangent(b: Builder, *values: Value) -> list[Value]:
            return jvp(b, function, values[:-1], {position: values[-1]})[1]

        given = function.parameters
        floats = [k for k, each in enumerate(given) if each.is_float]
        constant = [k for k in floats if k != position and uses_zeros]
        linear = clean_up(fragment(function.name, [*given, given[position]], tangent))
        self._function = clean_up(probe_of(linear, floats, constant))
        used = users(self._function.body)
        # Of the other parameters only the shapes matter.
        self.reads = [
            any(not isinstance(user, Op) or user.primitive is not size for user in used[each])
            for each in self._function.parameters[:-1]
        ]
        self._position, self._transposed, self._compile = position, transposed, compile_
        self._latest: tuple[list[Any], Any, Pattern] | None = None

    @functools.cached_property
    def _probe(self) -> Callable[[list[Any]], list[Any]]:
        return self._compile(self._function)

    def pattern(self, arguments: Sequence[Any]) -> Pattern:
        """Each argument that it `reads`, and the shape of each other one."""
        latest = self._latest
        if latest is not None and all(map(_is_same, latest[0], arguments)):
            return latest[2]
        pairs = zip(arguments, self.reads, self._function.parameters, strict=False)
        given = [x if is_read else np.zeros(x, like.dtype) for x, is_read, like in pairs]
        shape = np.shape(given[self._position])
        colours = np.zeros(math.prod(shape), np.int64)
        is_alike = latest is not None and len(latest[2].colours) == len(colours)
        found = self._search(given, shape, latest[2].colours) if latest and is_alike else None
        if latest and found and found.is_whole and _is_same(found.entries, latest[1]):
            pattern = latest[2]
        else:
            found = found if found and found.is_whole else self._detect(given, shape, colours)
            pattern = found.pattern(self._transposed)
        self._latest = [np.array(each) for each in arguments], found.entries, pattern
        return pattern

    def _detect(self, given: list[Any], shape: tuple[int, ...], colours: Any) -> "_Found":
        known = np.zeros(0, np.int64)
        while not (found := self._search(given, shape, colours)).is_whole:
            known = _merged(known, found.entries[1:])
            colours = _coloured(known, found.shape, is_whole=False)
        fewer = _coloured(np.sort(found.entries[1:], kind="stable"), found.shape, is_whole=True)
        return replace(found, colours=min(fewer, colours, key=lambda x: x.max(initial=0)))

    def _search(self, given: list[Any], shape: tuple[int, ...], colours: Any) -> "_Found":
        columns, entries, is_whole = len(colours), [], True
        rising, count = np.arange(1, columns + 1), int(colours.max(initial=0)) + 1
        for each in range(count):
            own = colours == each
            last, first = (
                np.ravel(self._probe([*given, (own * labels).reshape(shape)])[0])
                for labels in (rising, rising[::-1])
            )
            if count * len(last) > np.iinfo(POSITION).max:
                raise UnsupportedError(
                    f"this Jacobian of {len(last)} rows needs at least {count} colours",
                    'If a few rows are dense, pass mode="reverse" or differentiate those apart.',
                )
            rows = np.flatnonzero(last)
            entries.append(rows * columns + (last[rows] - 1))
            if (clashes := rows[last[rows] + first[rows] != columns + 1]).size:
                is_whole = False
                entries.append(clashes * columns + (columns - first[clashes]))
        return _Found(np.concatenate([[len(last)], *entries]), colours, is_whole)


@dataclass(frozen=True)
class _Found:
    entries: Any  # The number of rows, and then the row-major position of each entry.
    colours: Any
    is_whole: bool

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.entries[0]), len(self.colours)

    def pattern(self, transposed: bool) -> Pattern:
        height, width = self.shape
        rows, columns = np.divmod(np.sort(self.entries[1:], kind="stable"), max(width, 1))
        places = self.colours[columns] * height + rows
        if transposed:
            order = np.argsort(columns, kind="stable")
            rows, columns, places, height = columns[order], rows[order], places[order], width
        indptr = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=height))])
        colours, *arrays = (x.astype(POSITION) for x in (self.colours, columns, indptr, places))
        return Pattern(colours, int(colours.max(initial=-1)) + 1, *arrays)


def _coloured(entries: Any, shape: tuple[int, int], *, is_whole: bool) -> Any:
    rows, columns = np.divmod(entries, max(shape[1], 1))
    return colour(rows, columns, shape, is_whole=is_whole)


def _merged(known: Any, more: Any) -> Any:
    both = np.sort(np.concatenate([known, more]), kind="stable")
    return both[np.diff(both, prepend=-1) != 0]


def _is_same(kept: Any, given: Any) -> bool:
    kept, given = np.asarray(kept), np.asarray(given)
    return bool(kept.shape == given.shape and kept.tobytes() == given.tobytes())
