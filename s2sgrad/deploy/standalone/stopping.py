"""Lets Ctrl-C stop a kernel. Loops spend fuel, and when it runs out, Python handles its signals."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.interrupts import FULL_TANK, _poll
from s2sgrad.backends.llvm.utilities import BIT, INT64
from s2sgrad.backends.support.cpu.recursion import _LINE, _TANKS
from s2sgrad.deploy.standalone.linking import shared_array, shared_words

# `descend` spends from these tanks too.
shared_array("recursion", _TANKS * _LINE)


@intrinsic
def new_stop(context: Any) -> Any:
    """The address of a word, by which one part of a parallel loop tells the others to stop."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, INT64), INT64)

    return types.intp(), generate


@intrinsic
def share_fuel(context: Any) -> Any:
    """It comes first. All levels of a recursion use one tank, found by where their stack is."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        place = builder.ptrtoint(cgutils.alloca_once(builder, INT64), INT64)
        line = builder.urem(builder.lshr(place, INT64(20)), INT64(_TANKS))
        tanks = shared_words(builder, "recursion", _TANKS * _LINE)
        builder.function.fuel = builder.gep(tanks, [builder.mul(line, INT64(_LINE))])
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic
def spend(context: Any, amount: Any) -> Any:
    """Roughly in nanoseconds."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        _spend(builder, operands[0])
        return context.get_dummy_value()

    return types.void(types.intp), generate


@intrinsic
def spend_on(context: Any, objs: Any) -> Any:
    """For a call with these. It may be a product, so a matrix counts once for each row."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        for k, kind in enumerate(objs):
            if isinstance(kind, types.Array) and kind.ndim:
                obj = builder.extract_value(operands[0], k)
                array = context.make_array(kind)(context, builder, obj)
                rows = builder.extract_value(array.shape, 0) if kind.ndim > 1 else INT64(4)
                _spend(builder, builder.mul(array.nitems, rows))
        return context.get_dummy_value()

    return types.void(objs), generate


@intrinsic
def is_interrupted(context: Any, stop: Any) -> Any:
    """If so, Python holds what its handler raised, and `raise InterruptedError` passes that on."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        tank, answer = _tank(builder), cgutils.alloca_once_value(builder, BIT(False))
        with builder.if_then(cgutils.is_neg_int(builder, builder.load(tank)), likely=False):
            builder.store(INT64(FULL_TANK), tank)
            word = builder.inttoptr(operands[0], INT64.as_pointer())
            builder.store(builder.call(_poll(builder.module), [word]), answer)
        return builder.load(answer)

    return types.boolean(types.intp), generate


def _spend(builder: Any, amount: Any) -> None:
    tank = _tank(builder)
    builder.store(builder.sub(builder.load(tank), amount), tank)


def _tank(builder: Any) -> Any:
    if not hasattr(builder.function, "fuel"):
        with builder.goto_entry_block():
            builder.function.fuel = builder.alloca(INT64)
            builder.store(INT64(FULL_TANK), builder.function.fuel)
    return builder.function.fuel
