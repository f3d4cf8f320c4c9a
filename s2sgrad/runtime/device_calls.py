"""Calls a program on the `cuda` target."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from s2sgrad.backends.cuda.devices import current_device
from s2sgrad.core.device_arrays import (
    DeviceArray,
    as_given,
    described,
    is_on_device,
    on_the_host,
    place_of,
)
from s2sgrad.core.records import Complex, Record
from s2sgrad.core.trees import children
from s2sgrad.ir.nodes import INT, Value
from s2sgrad.runtime.aliasing import refuse_overlaps
from s2sgrad.runtime.executable import Executable
from s2sgrad.runtime.retries import Plan
from s2sgrad.runtime.specializations import magnitude
from s2sgrad.runtime.transfers import Transfer
from s2sgrad.signature.call import Call
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.placeholders import Output, Shared
from s2sgrad.signature.program import Changes
from s2sgrad.signature.specs import SMALL_AXIS


class DeviceExecutable(Executable):
    """Runs on a GPU. No kernel writes to an argument, so any call can run again."""

    def _outputs(self, call: Call, given: Sequence[Any], plan: Plan) -> list[Any]:
        program, transfer = self.program, Transfer(given)
        changes = program.changes or Changes(0, [], program.result)
        trees = [self._tree_for(call), *(tree for _, tree in changes.objects)]
        with transfer.device.selected(transfer.number):
            before = {k: transfer.snapshot(given[k]) for k in self.uses.written}
            arrays = [before.get(k, each) for k, each in enumerate(given)]
            passed = transfer.passed(self.functions[0].parameters, arrays)
            outputs = self.specializations.run(0, passed, plan, self._routines(call))
            count = len(program.backward.dtypes) if program.backward else len(outputs)
            count -= len(self.uses.written)
            for k, final in zip(self.uses.written, outputs[count:], strict=False):
                transfer.write_back(given[k], final, before[k])
            results = transfer.delivered(outputs[:count], set(_bare_outputs(trees)))
            return results + transfer.kept(outputs[count:])

    def prefers_order(self, given: Sequence[Any]) -> bool:
        return False

    def _tree_for(self, call: Call) -> Any:
        """Chooses the tree of the result. Only NumPy takes views, so a GPU's results are copies."""
        changes = self.program.changes
        is_kept = changes is not None and (changes.objects or not call.is_on_device)
        return changes.result if changes and is_kept else self.program.result

    def _decoded_result(self, call: Call, outputs: list[Any]) -> Any:
        return decoder(self._tree_for(call))(call, outputs)

    def direct_entry(self, examples: Sequence[Any]) -> Callable[..., Any]:
        """Returns a fast path's entry point. It declines arrays that are unlike the examples."""
        program, transfer = self.program, Transfer(list(map(described, examples)))
        device, run = transfer.device, self.specializations.compiled().entry(0)
        staying = set(_bare_outputs(program.result))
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
            passed = transfer.passed(self.functions[1].parameters, given)
            outputs = self._run_backward(passed, origin)
            return transfer.delivered(outputs, set(_bare_outputs(self.program.backward.result)))

    def _check_memory(self, given: Sequence[Any]) -> None:
        """Tests for overlaps on host stand-ins, which have only the GPU arrays' addresses."""
        uses = self.program.uses
        if uses.written or uses.row_major:
            transfer = Transfer(given)
            with transfer.device.selected(transfer.number):
                layouts = list(map(transfer.layout, given))
                refuse_overlaps(self.program, layouts, writes_back=bool(self.uses.written))


def run_on_the_host(executable: Executable, call: Call, given: Sequence[Any], plan: Plan) -> Any:
    """Runs on host copies of the GPU arrays, and writes the changed ones back."""
    written = [k for k, each in enumerate(given) if isinstance(each, DeviceArray)]
    copies = [np.array(on_the_host(x)) if k in written else x for k, x in enumerate(given)]
    before = {k: copies[k].tobytes() for k in written}
    try:
        return executable(call, copies, plan)
    finally:
        for k in (k for k in written if copies[k].tobytes() != before[k]):
            transfer = Transfer(given)
            with transfer.device.selected(transfer.number):
                transfer.write_back(given[k], transfer.device.upload(copies[k]), given[k])


def _importer(transfer: Transfer, example: Any, parameter: Value) -> Callable[[Any], Any]:
    """Returns a function that puts an argument on the GPU, or gives None if it needs other code."""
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
    """Yields the outputs that reach the caller untouched, and so may stay on the GPU."""
    if isinstance(tree, Output):
        yield from [] if tree.weak else [tree.position]
    elif isinstance(tree, Shared):
        yield from _bare_outputs(tree.tree)
    elif isinstance(tree, Complex) or not isinstance(tree, Record):
        for item in (children(tree) or {}).values():
            yield from _bare_outputs(item)
