"""Moves a call's arrays to the GPU, and its results to where the arguments came from."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from s2sgrad.backends.cuda.calls import Scalar
from s2sgrad.backends.cuda.devices import Device, current_device
from s2sgrad.core.device_arrays import DeviceArray, exported, on_the_host
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.runtime.passing import plain, write_changes


class Transfer:
    def __init__(self, given: Sequence[Any]) -> None:
        self.given = given
        arrays = [each for each in given if isinstance(each, DeviceArray)]
        numbers = sorted({each.number for each in arrays})
        if len(numbers) > 1:
            raise ValueError(f"the arguments are on different GPUs, {numbers[0]} and {numbers[1]}")
        self.number = numbers[0] if numbers else None
        self.library = next((x.library for x in arrays if x.library != "numpy"), "numpy")
        self.device: Device = current_device()

    def passed(self, parameters: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        """Puts each array on the GPU, in the dtype of its parameter."""
        return [self.one(x, like.dtype) for x, like in zip(given, parameters, strict=True)]

    def one(self, argument: Any, dtype: Any) -> Any:
        if not getattr(argument, "ndim", 0):
            return on_the_host(argument)
        if isinstance(argument, DeviceArray):
            return self.device.packed(self.device.adopt(argument.original), dtype)
        return self.device.upload(plain(argument, dtype))

    def layout(self, argument: Any) -> Any:
        if not isinstance(argument, DeviceArray):
            return argument
        return np.asarray(_Addresses(self.device.adopt(argument.original)))

    def snapshot(self, argument: Any) -> Any:
        """Copies a host array, to tell later what the call has changed."""
        if isinstance(argument, DeviceArray):
            return argument
        return np.array(argument, argument.dtype.newbyteorder("="), order="C")

    def write_back(self, argument: Any, final: Any, before: Any) -> None:
        if not isinstance(argument, DeviceArray):
            write_changes(argument, self.device.download(final), before)
        elif argument.library.startswith("jax"):
            raise UnsupportedError(
                "the function writes to an argument that is a JAX array, which cannot change",
                "Write to a .copy() of it, and return that.",
            )
        elif argument.library == "torch" and argument.original.is_neg():
            raise UnsupportedError(
                "the function writes to an argument that is a conjugated or negated view",
                "Pass its .resolve_conj().resolve_neg(), which is a copy.",
            )
        else:
            target = self.device.adopt(argument.original)
            self.device.copy(target, final)
            self.device.wait()

    def delivered(self, outputs: list[Any], staying: Collection[int]) -> list[Any]:
        """Sends the outputs in `staying` to the arguments' library, and the others to the host."""
        device, library = self.device, self.library
        for k, output in enumerate(outputs):
            stays = k in staying and library != "numpy"
            if type(output) is Scalar:
                outputs[k] = exported(output.on_device(), library) if stays else output.value
            elif stays:
                array = output if output.ndim else device.upload(np.asarray(output))
                outputs[k] = exported(array, library)
            elif output.ndim:
                outputs[k] = device.download(output)
        return outputs

    def kept(self, outputs: list[Any]) -> list[Any]:
        plain = (each.value if type(each) is Scalar else each for each in outputs)
        return [DeviceArray(x, library=self.library) if x.ndim else x for x in plain]


class _Addresses:
    def __init__(self, array: Any) -> None:
        interface = array.__cuda_array_interface__
        # NumPy takes no null address, which is what an empty array has.
        self.__array_interface__ = interface | {"data": (interface["data"][0] or 8, False)}
