"""`watch` records the values and gradients of chosen variables in one call."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from s2sgrad.api.assembly import Assembly
from s2sgrad.api.derivation import Derivation, inner_program
from s2sgrad.api.function import as_function, derive
from s2sgrad.api.parameters import Arguments
from s2sgrad.api.reverse_mode import Grad
from s2sgrad.autodiff.reverse import Reverse
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.options import Wrt
from s2sgrad.core.records import Deferred
from s2sgrad.debug.logs import Logs, Site
from s2sgrad.debug.recording import with_logs
from s2sgrad.debug.report import Report
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.nodes import FLOAT, Type, const
from s2sgrad.primitives.creation import zeros_like
from s2sgrad.signature.captures import Watched
from s2sgrad.signature.program import Program


def watch(
    f: Callable[..., Any], *patterns: str | re.Pattern[str], wrt: Wrt | None = None
) -> Callable[..., Report]:
    """Calling the result runs the gradient of `f`, and gives a `Report`.

    That covers every probe, and the variables whose names fully match one of the patterns.
    """
    for pattern in patterns:
        if not isinstance(getattr(pattern, "pattern", pattern), str):
            raise TypeError(f"watch takes regular expressions as strings, not {pattern!r}")
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return derive(as_function(f), Watch, wrt, patterns=patterns).__call__


class Watch(Grad):
    """`wrt` only says which integers are read as floats. The gradient is by what is tapped."""

    suffix = "watch"
    takes_aux = False

    def __init__(self, inner: Derivation, wrt: Wrt, patterns: tuple[Any, ...]) -> None:
        super().__init__(inner, wrt)
        self.patterns = patterns

    def inward(self, specs: Arguments, settings: Settings) -> tuple[Arguments, Settings]:
        return super().inward(specs, replace(settings, watched=self.patterns))

    def translate(self, specs: Arguments, settings: Settings) -> Program:
        try:
            return super().translate(specs, settings)
        except UnsupportedError as error:
            self.inner.translate(specs, settings)
            remedy = "Unwatched it compiles. A watched float is no constant: watch fewer names."
            raise UnsupportedError(error.problem, remedy, error.location) from None

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = inner_program(self, specs, settings)
        value, _ = self.split(inner)
        assembly, function = Assembly(self, specs, inner), with_logs(inner.function)
        b, scalar = assembly.b, function.outputs[value.position]
        seeded = [value.position] if scalar.is_float else []
        # The nudges are an output too, so that their cotangent starts from a seed. That can have
        # the size of the log, which is known only after the forward sweep.
        nudges = [len(assembly.arguments)], [*seeded, len(inner.function.outputs)]
        reverse = Reverse(function, *nudges, None)
        arguments = [*assembly.arguments, b.placeholder(Type(FLOAT, (None,)))]
        (*_, records, integers, values), residuals = reverse.forward(b, arguments)
        seeds = [*(const(1, scalar.dtype) for _ in seeded), zeros_like(b, values)]
        (gradients,) = reverse.backward(b, residuals, seeds)
        logs = tuple(map(assembly.output, (records, integers, values, gradients)))
        return assembly.finish(Deferred(partial(_report, _sites(inner.captures.watched)), logs))


def _sites(watched: list[Watched]) -> list[Site]:
    """In `w = probe(x, "w")`, the name is the probe's."""
    probes = {each.name for each in watched if each.probe is not None}
    return [
        Site(
            None if each.probe is None and each.name in probes else each.name,
            each.location,
            each.tree,
            [(type_.dtype, len(type_.sizes)) for type_ in each.types],
        )
        for each in watched
    ]


def _report(sites: list[Site], records: Any, *logs: Any) -> Report:
    return Report(Logs(sites, records.reshape(-1, 3), *logs))
