"""Lets Ctrl-C stop a kernel. Loops spend fuel, and when it runs out, Python handles its signals."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.interrupts import FULL_TANK, Fuel, is_interruptible
from s2sgrad.backends.llvm.terms import Array
from s2sgrad.backends.llvm.utilities import INT64, instruction
from s2sgrad.backends.support.cpu.recursion import _LINE, _TANKS
from s2sgrad.deploy.standalone.linking import shared_array

# A recursive kernel spends from these tanks: see `descend`.
shared_array("recursion", _TANKS * _LINE)


@instruction(types.intp())
def new_stop(context: Any, builder: Any) -> Any:
    """The address of a word, by which one part of a parallel loop tells the others to stop."""
    return builder.ptrtoint(_fuel(context, builder).stop, INT64)


@instruction(types.void(types.intp))
def spend(context: Any, builder: Any, amount: Any) -> None:
    """Spends an amount of fuel, which is roughly in nanoseconds."""
    _fuel(context, builder).spend(amount)


@intrinsic
def spend_on(context: Any, arguments: Any) -> Any:
    """Spends the fuel for a call with that tuple of arguments."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, operands[0]), strict=True):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                shape = tuple(cgutils.unpack_tuple(builder, array.shape))
                _fuel(context, builder).spend_on([Array(array.data, shape, kind.dtype, None)])

    return types.void(arguments), generate


@instruction(types.void(types.intp))
def check_fuel(context: Any, builder: Any, stop: Any) -> None:
    """Once the fuel has run out, raises what a signal handler of Python's raises."""
    word = builder.inttoptr(stop, INT64.as_pointer())
    Fuel(context, builder, word, _fuel(context, builder).tank).check()


def _fuel(context: Any, builder: Any) -> Any:
    """The `Fuel` of the function that is being built."""
    if not hasattr(builder.function, "fuel"):
        # Kernels are linked to one another, so each needs a variable of its own.
        is_interruptible(builder.module, True).linkage = "internal"
        with builder.goto_entry_block():
            stop, tank = builder.alloca(INT64), builder.alloca(INT64)
            builder.store(INT64(0), stop)
            builder.store(INT64(FULL_TANK), tank)
        builder.function.fuel = Fuel(context, builder, stop, tank)
    return builder.function.fuel
