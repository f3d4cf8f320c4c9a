"""What the machine code of a kernel accepts from Python, and gives back."""

from dataclasses import dataclass

from s2sgrad.ir.nodes import Type

# A global that tells an emitted module from support code.
EMITTED = "__emitted__"


@dataclass(frozen=True)
class Parameter:
    type: Type
    is_written: bool = False
    least_size: int = 0  # Of each axis whose size is not in the type.
    limit: int | None = None  # An integer, or the number of an array's elements, is below this.


@dataclass(frozen=True)
class Interface:
    """A call gives a tuple of results, or `NotImplemented` for arguments that do not fit.

    If it `checks_finite`, it gives `...` in place of results that hold NaN or inf.
    """

    parameters: tuple[Parameter, ...]
    results: tuple[Type, ...] = ()
    checks_finite: bool = False
    threads: int = 1  # How many the kernel uses.
    pools_memory: bool = False
    # Results that are copied to further arguments. All memory then comes from the pool.
    into: tuple[int, ...] = ()
    # Whether the caller is Numba's own code, which has checked the arguments, and not Python.
    is_native: bool = False
