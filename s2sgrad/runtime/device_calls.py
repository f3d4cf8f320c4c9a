"""A call on the `cuda` target."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from s2sgrad.backends.cuda.devices import current_device
from s2sgrad.backends.routines import Routines
from s2sgrad.core.device_arrays import as_given, described, is_on_device, place_of
from s2sgrad.core.records import Complex, Record
from s2sgrad.core.trees import children
from s2sgrad.frontend.outside.arguments import SMALL_AXIS
from s2sgrad.frontend.outside.boundary import Call, Shared
from s2sgrad.frontend.outside.program import Changes
from s2sgrad.frontend.things.values import Output
from s2sgrad.ir.nodes import INT, Value
from s2sgrad.runtime.aliasing import refuse_overlaps
from s2sgrad.runtime.executable import Executable
from s2sgrad.runtime.kernels import magnitude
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

    def direct_entry(self, examples: Sequence[Any]) -> Callable[..., Any]:
        """For a shortcut. Like machine code, it declines arrays that are unlike the examples."""
        program, transfer = self.program, Transfer(list(map(described, examples)))
        device, run = transfer.device, self.kernels.variant().entry(0)
        staying = set(_bare_outputs(program.changes.result if program.changes else program.result))
        pairs = zip(examples, self.functions[0].parameters, strict=True)
        importers = [_importer(transfer, as_given(x), parameter) for x, parameter in pairs]

        def entry(*given: Any) -> Any:
            if current_device() is not device:
                return NotImplemented
            with device.selected(transfer.number):
                passed = [bring(x) for bring, x in zip(importers, given, strict=True)]
                if type(None) in map(type, passed):
                    return NotImplemented
                if (outputs := run(*passed, device=device)) is ...:
                    return NotImplemented
                return tuple(transfer.delivered(outputs, staying))

        return entry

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


def _importer(transfer: Transfer, example: Any, parameter: Value) -> Callable[[Any], Any]:
    """Gives what brings an argument to the device, or else None if it needs other code."""
    device, dtype = transfer.device, parameter.dtype
    if not parameter.rank:
        if dtype != INT:
            return dtype.type
        return lambda x: int(x) if magnitude(x) == magnitude(example) else None
    kind, own_dtype, place = type(example), example.dtype, place_of(example)

    def plan_for(shape: Sequence[int]) -> list[int]:
        return [size if size <= SMALL_AXIS else -magnitude(size) for size in shape]

    usual, plan, is_there = example.shape, plan_for(example.shape), is_on_device(example)

    def bring(given: Any) -> Any:
        array = given if type(given) is kind else as_given(given)
        if type(array) is not kind or array.dtype != own_dtype:
            return None
        if array.shape != usual and plan_for(array.shape) != plan:
            return None
        if not is_there:
            return None if is_on_device(array) else transfer.one(array, dtype)
        return device.packed(device.adopt(array), dtype) if place_of(array) == place else None

    return bring


def _bare_outputs(tree: Any) -> Iterator[int]:
    """Not those that Python has to compute with, as for a report or a list."""
    if isinstance(tree, Output):
        yield from [tree.position] * (not tree.weak)
    elif isinstance(tree, Shared):
        yield from _bare_outputs(tree.tree)
    elif isinstance(tree, Complex) or not isinstance(tree, Record):
        for item in (children(tree) or {}).values():
            yield from _bare_outputs(item)
