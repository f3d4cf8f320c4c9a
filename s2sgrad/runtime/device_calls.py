"""A call on the `cuda` target."""

from collections.abc import Iterator, Sequence
from typing import Any

from s2sgrad.backends.routines import Routines
from s2sgrad.core.records import Complex, Record
from s2sgrad.core.trees import children
from s2sgrad.frontend.outside.boundary import Call, Shared
from s2sgrad.frontend.outside.program import Changes
from s2sgrad.frontend.things.values import Output
from s2sgrad.runtime.aliasing import refuse_overlaps
from s2sgrad.runtime.executable import Executable
from s2sgrad.runtime.transfers import Transfer


class DeviceExecutable(Executable):
    """No kernel writes to an argument, so any call can run again."""

    def _outputs(self, given: Sequence[Any], routines: Routines | None) -> list[Any]:
        program, transfer = self.program, Transfer(given)
        changes = program.changes or Changes(0, [], program.result)
        trees = [changes.result, *(tree for _, tree in changes.objects)]
        with transfer.device.selected(transfer.number):
            outputs = self.kernels.run(0, transfer.passed(self.functions[0].parameters), routines)
            count = len(program.backward.dtypes) if program.backward else len(outputs)
            count -= len(self.writable)
            for k, final in zip(self.writable, outputs[count:], strict=False):
                transfer.write_back(given[k], final)
            return transfer.delivered(outputs[:count], set(_bare_outputs(trees))) + transfer.kept(
                outputs[count:]
            )

    def _pull_back(self, given: list[Any], origin: Call | None) -> list[Any]:
        assert self.program.backward is not None
        transfer = Transfer(given)
        with transfer.device.selected(transfer.number):
            passed = transfer.passed(self.functions[1].parameters)
            outputs = self.kernels.run(1, passed, self._routines(origin))
            return transfer.delivered(outputs, set(_bare_outputs(self.program.backward.result)))

    def _check_memory(self, given: Sequence[Any]) -> None:
        """On stand-ins that have the addresses of the device's arrays, and are never read."""
        uses = self.program.uses
        if uses.written or uses.row_major:
            transfer = Transfer(given)
            with transfer.device.selected(transfer.number):
                layouts = list(map(transfer.layout, given))
                refuse_overlaps(self.program, layouts, writes_back=bool(self.writable))


def _bare_outputs(tree: Any) -> Iterator[int]:
    """Not those that Python has to compute with, as for a report or a list."""
    if isinstance(tree, Output):
        yield from [tree.position] * (not tree.weak)
    elif isinstance(tree, Shared):
        yield from _bare_outputs(tree.tree)
    elif isinstance(tree, Complex) or not isinstance(tree, Record):
        for item in (children(tree) or {}).values():
            yield from _bare_outputs(item)
