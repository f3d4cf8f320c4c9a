"""Writes a call of frozen code, for `@njit` callers, C functions and exports alike."""

from collections.abc import Sequence
from typing import Any

from s2sgrad.core.errors import NotFiniteError, OtherSizesError
from s2sgrad.deploy.script import indented, tuple_of
from s2sgrad.ir.nodes import Function
from s2sgrad.runtime.frozen import Frozen, Version
from s2sgrad.signature.guards import GuardPrinter, Place
from s2sgrad.signature.placeholders import Shared
from s2sgrad.signature.specs import specs_in


class CallWriter(GuardPrinter):
    """`which` is 0 for the function itself, and 1 for its pullback."""

    def __init__(self, frozen: Frozen) -> None:
        super().__init__()
        self.frozen = frozen
        self.passed: dict[int, str] = {}  # The `originals` that come from the caller.
        self.values = frozen.program.function.outputs  # The outputs of the latest `run`.
        self.outputs: list[str] = []  # An expression for each of the `values`.
        self._shared: dict[Shared, str] = {}

    def input(self, version: Version, position: int) -> tuple[str, str]:
        """An input that the caller does not pass, as for `names` and for `originals`."""
        raise NotImplementedError

    def run(self, function: Function, which: int, arguments: list[str]) -> list[str]:
        """Runs the `ladder`. Returns an expression for each output."""
        raise NotImplementedError

    def call(
        self, version: Version, which: int, arguments: list[str], flag: str | None
    ) -> list[str]:
        """Lines that run one version, and leave the ladder if it succeeds.

        With a `flag`, the version may decline. The lines then clear that variable, unless they can
        tell that it declined only the sizes.
        """
        raise NotImplementedError

    def perform(self) -> None:
        """Checks the unpacked arguments, runs the function, and writes back what it changed."""
        frozen, labels, written = self.frozen, self.frozen.labels(), self.frozen.written()
        self.passed = {k: self.originals[k] for k in self.names}
        for k in frozen.left_out(self.passed):
            self.names[k], self.originals[k] = self.input(frozen.general, k)
        for guard in frozen.guards(len(self.originals)):
            complaint = self.complaint(guard, frozen.name, labels)
            self.require(self.condition(guard, self.names), complaint)
        # Other threads may write to other elements meanwhile, so only changes are written back.
        for k in written:
            snapshot = f"{self.helper('snapshot')}({self.names[k]}, {self.originals[k]})"
            self.names[k] = self.claim(f"{labels[k]}_before")
            self.lines.append(f"{self.names[k]} = {snapshot}")
        arguments = [self.names[k] for k in sorted(self.names)]
        self.outputs = self.run(frozen.program.function, 0, arguments)
        for k, output in written.items():
            given = self.originals[k], self.outputs[output], self.names[k]
            self.lines.append(self.helper("write_changes") + tuple_of(given))

    def pull_back(self, cotangent: str, residuals: list[str], shapes: Sequence[str]) -> None:
        """Writes the body of the pullback. `shapes` are those of the function's outputs."""
        backward, like = self.frozen.program.backward, self.frozen.cotangent()
        assert backward is not None
        self.names, self.values = {}, backward.function.outputs
        self.unpack(like, cotangent, Place("the cotangent", is_loose=True))
        for k in (each.source for each in specs_in(like) if each.type.sizes):
            complaint = "the cotangent has another shape than the result"
            self.require(f"{self.names[k]}.shape == {shapes[k]}", complaint)
        self.outputs = self.run(backward.function, 1, [*residuals, *self.names.values()])
        self.lines.append(f"return {self.packed(backward.result)}")

    def ladder(self, which: int, arguments: list[str], *conditions: str) -> list[str]:
        """Lines that try the tuned, the general and the guarded version in turn.

        The tuned version is tried only if its guards and the `conditions` hold.
        """
        frozen, may_be_finite = self.frozen, self.claim("may_be_finite")
        # A function with a pullback guards its products in every version.
        guarded = frozen.guarded if which or frozen.program.backward is None else None

        def step(version: Version, *, may_decline: bool) -> list[str]:
            rest = () if which else range(len(arguments), len(version.inputs))
            given = [*arguments, *(self.input(version, k)[0] for k in rest)]
            return self.call(version, which, given, may_be_finite if may_decline else None)

        lines = step(frozen.general, may_decline=guarded is not None)
        if tuned := frozen.tuned:
            fits = [*conditions, *(self.condition(each, self.names) for each in tuned.guards)]
            first = step(tuned, may_decline=tuned.may_raise(OtherSizesError, NotFiniteError))
            first = [f"if {' and '.join(fits) or True}:", *indented(first)]
            if guarded:
                first = [f"{may_be_finite} = True", *first, f"if {may_be_finite}:"]
                lines = indented(lines)
            lines = first + lines
        return lines + (step(guarded, may_decline=False) if guarded else [])

    def packed(self, tree: Any) -> str:
        """An expression for a result. A subclass spells all but sequences and shared parts."""
        if not isinstance(tree, Shared):
            parts = list(map(self.packed, tree))
            return tuple_of(parts) if isinstance(tree, tuple) else f"[{', '.join(parts)}]"
        if tree not in self._shared:
            name = self._shared[tree] = self.claim("part")
            self.lines.append(f"{name} = {self.packed(tree.tree)}")
        return self._shared[tree]
