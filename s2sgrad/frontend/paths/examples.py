"""Evaluates the code so far on the call that is being compiled for, as far as that is cheap.

The answers only choose what to compile. An exit checks each, so a wrong one costs a compilation.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.errors import OtherPathError
from s2sgrad.frontend.boundary.parameters import Inputs
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.dataflow import closure, free_values
from s2sgrad.ir.nodes import Const, Function, Value

# In steps of the interpreter, each of a few microseconds.
FUEL = 40_000


class Examples:
    def __init__(self, settings: Settings, inputs: Inputs) -> None:
        self._settings, self._inputs = settings, inputs
        self._interpreter = settings.interpreter(FUEL)
        self._unknown: set[Value] = set()
        self.originals: dict[Value, Value] = {}  # For a callee's parameters, at its first call.

    def of(self, value: Value) -> int | None:
        """The integer or boolean that `value` is. None if that is not known."""
        found = self.of_all([value])
        return None if found is None else int(found[0])

    def of_all(self, values: Sequence[Value]) -> list[Any] | None:
        known = self._interpreter.values
        with np.errstate(all="ignore"):
            for each in sorted(closure(values, self._needs), key=lambda x: x.serial):
                if not (isinstance(each, Const) or each in known or each in self._unknown):
                    self._evaluate(each)
        return self._interpreter.get(values) if self._unknown.isdisjoint(values) else None

    def exit_taken(self, function: Function) -> OtherPathError | None:
        """Runs the whole function, up to its first call to Python."""
        with np.errstate(all="ignore"), suppress(Exception):
            try:
                arguments = list(map(self._given, function.parameters))
                self._settings.interpreter(FUEL).block(function.body, arguments)
            except OtherPathError as signal:
                return signal
        return None

    def _needs(self, value: Value) -> Iterable[Value]:
        if value in self._interpreter.values or value in self._unknown:
            return ()
        if value.op is None:
            return [self.originals[value]] if value in self.originals else ()
        return [*value.op.operands, *(free_values(value.op) if value.op.blocks else ())]

    def _evaluate(self, value: Value) -> None:
        interpreter = self._interpreter
        try:
            if value.op is not None and self._unknown.isdisjoint(self._needs(value)):
                interpreter.run(value.op)
            elif value in self.originals:
                interpreter.bind([value], interpreter.get([self.originals[value]]))
            else:
                interpreter.bind([value], [self._given(value)])
        # It may fail in any way, since the checks ahead of an operation have not run.
        except Exception:
            self._unknown.add(value)

    def _given(self, parameter: Value) -> Any:
        given = self._inputs.sources[parameter][1](self._inputs.call)
        if isinstance(given, DeviceArray):
            raise LookupError
        return given
