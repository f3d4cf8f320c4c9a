"""A call on the `cuda` target: arrays go to the device, and results to where those came from."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from s2sgrad.backends.cuda.devices import Device, Libraries, current_device
from s2sgrad.backends.routines import Routines
from s2sgrad.core.device_arrays import DeviceArray, exported, on_the_host
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex, Record
from s2sgrad.core.trees import children
from s2sgrad.frontend.outside.boundary import Shared
from s2sgrad.frontend.outside.program import Changes
from s2sgrad.frontend.things.values import Output
from s2sgrad.ir.nodes import Value
from s2sgrad.runtime.executable import Executable, plain


class DeviceExecutable(Executable):
    """No kernel writes to an argument, so any call can run again."""

    def _outputs(self, given: Sequence[Any], routines: Routines | None) -> list[Any]:
        program, transfer = self.program, _Transfer(given)
        changes = program.changes or Changes(0, [], program.result)
        trees = [changes.result, *(tree for _, tree in changes.objects)]
        with transfer.device.selected(transfer.number):
            outputs = self.kernels.run(0, transfer.passed(self.functions[0].parameters), routines)
            count = len(program.backward.dtypes) if program.backward else len(outputs)
            count -= len(self.writable)
            for k, final in zip(self.writable, outputs[count:], strict=False):
                transfer.write_back(given[k], final)
            return transfer.delivered(outputs[:count], trees) + transfer.kept(outputs[count:])

    def _pull_back(self, given: list[Any]) -> list[Any]:
        assert self.program.backward is not None
        transfer = _Transfer(given)
        with transfer.device.selected(transfer.number):
            outputs = self.kernels.run(1, transfer.passed(self.functions[1].parameters))
            return transfer.delivered(outputs, [self.program.backward.result])

    def _check_memory(self, given: Sequence[Any]) -> None:
        """On stand-ins that have the addresses of the device's arrays, and are never read."""
        uses = self.program.uses
        if uses.written or uses.row_major:
            transfer = _Transfer(given)
            with transfer.device.selected(transfer.number):
                self._refuse_overlaps(list(map(transfer.layout, given)))


class _Transfer:
    def __init__(self, given: Sequence[Any]) -> None:
        self.given = given
        arrays = [each for each in given if isinstance(each, DeviceArray)]
        numbers = sorted({each.number for each in arrays})
        if len(numbers) > 1:
            raise ValueError(f"the arguments are on different GPUs, {numbers[0]} and {numbers[1]}")
        self.number = numbers[0] if numbers else None
        self.library = next((x.library for x in arrays if x.library != "numpy"), "numpy")
        self.device: Device = current_device()

    def passed(self, parameters: Sequence[Value]) -> list[Any]:
        return [self.one(*pair) for pair in zip(self.given, parameters, strict=True)]

    def one(self, argument: Any, parameter: Value) -> Any:
        if not parameter.rank:
            return on_the_host(argument)
        if isinstance(argument, DeviceArray):
            return self.device.call(
                _as_dtype, self.device.adopt(argument.original), parameter.dtype
            )
        return self.device.upload(plain(argument, parameter.dtype))

    def layout(self, argument: Any) -> Any:
        if not isinstance(argument, DeviceArray):
            return argument
        return np.asarray(_Addresses(self.device.adopt(argument.original)))

    def write_back(self, argument: Any, final: Any) -> None:
        if not isinstance(argument, DeviceArray):
            contents = self.device.download(final)
            if argument.flags.writeable or not np.array_equal(contents, argument, True):
                argument[...] = contents
        elif argument.library.startswith("jax"):
            raise UnsupportedError(
                "the function writes to an argument that is a JAX array, which cannot change",
                "Write to a .copy() of it, and return that.",
            )
        else:
            target = self.device.adopt(argument.original)
            self.device.call(lambda on, old, new: on.numpy.copyto(old, new), target, final)
            self.device.wait()

    def delivered(self, outputs: list[Any], trees: list[Any]) -> list[Any]:
        """What Python has to compute with, such as a report or a list, goes to the host."""
        staying = set(_bare_outputs(trees)) if self.library != "numpy" else set()
        for k, output in enumerate(outputs):
            if k in staying:
                array = output if output.ndim else self.device.upload(np.asarray(output))
                outputs[k] = exported(array, self.library)
            elif output.ndim:
                outputs[k] = self.device.download(output)
        return outputs

    def kept(self, outputs: list[Any]) -> list[Any]:
        return [DeviceArray(x, library=self.library) if x.ndim else x for x in outputs]


class _Addresses:
    def __init__(self, array: Any) -> None:
        interface = array.__cuda_array_interface__
        # NumPy takes no null address, which is what an empty array has.
        self.__array_interface__ = interface | {"data": (interface["data"][0] or 8, False)}


def _as_dtype(on: Libraries, array: Any, dtype: Any) -> Any:
    return array.astype(dtype, copy=False)


def _bare_outputs(tree: Any) -> Iterator[int]:
    if isinstance(tree, Output):
        yield from [tree.position] * (not tree.weak)
    elif isinstance(tree, Shared):
        yield from _bare_outputs(tree.tree)
    elif isinstance(tree, Complex) or not isinstance(tree, Record):
        for item in (children(tree) or {}).values():
            yield from _bare_outputs(item)
