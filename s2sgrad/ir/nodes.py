"""Values, operations, blocks and functions."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from s2sgrad.core.errors import Location

if TYPE_CHECKING:
    from s2sgrad.ir.affine import Affine
    from s2sgrad.ir.builder import Builder
    from s2sgrad.ir.primitive import Primitive

DType = np.dtype[Any]
BOOL: DType = np.dtype(np.bool_)
INT: DType = np.dtype(np.int64)
FLOAT: DType = np.dtype(np.float64)

# Filled as primitives are defined, so that this package can spell `a + b` without importing them.
PRIMITIVES: dict[str, Primitive] = {}

_serials = itertools.count()


@dataclass(frozen=True)
class Type:
    """A dtype and, for each axis, its size where that is known when compiling."""

    dtype: DType
    sizes: tuple[int | None, ...] = ()

    def __str__(self) -> str:
        name = "bool" if self.dtype == BOOL else f"{self.dtype.kind}{8 * self.dtype.itemsize}"
        sizes = ", ".join("?" if size is None else str(size) for size in self.sizes)
        return f"{name}[{sizes}]" if self.sizes else name

    def of_any_size(self) -> Type:
        return Type(self.dtype, (None,) * len(self.sizes))


class Value:
    """A scalar or an array, assigned once. Its operators add to the builder that made it.

    `shape` holds integer values, so sizes are symbolic. They are not operands, and dead-code
    elimination may remove what defines them: every pass derives the shapes that it needs anew.
    """

    __slots__ = (
        "__weakref__",
        "affine",
        "block",
        "builder",
        "dtype",
        "name",
        "op",
        "serial",
        "shape",
    )

    def __init__(self, dtype: DType, shape: Sequence[Value] = (), name: str = "") -> None:
        self.dtype = dtype
        self.shape = tuple(shape)
        self.name = name
        self.serial = next(_serials)
        self.op: Op | None = None
        self.block: Block | None = None
        self.builder: Builder | None = None
        self.affine: Affine | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> Type:
        return Type(self.dtype, tuple(known(size) for size in self.shape))

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def made_by(self, primitive: Primitive) -> Op | None:
        return self.op if self.op is not None and self.op.primitive is primitive else None

    def called(self, name: str) -> Value:
        """Suggest a name for emitted source. The first suggestion stands."""
        if not self.name and not isinstance(self, Const):
            self.name = name
        return self

    def __hash__(self) -> int:
        return self.serial

    def __repr__(self) -> str:
        return f"%{self.name}.{self.serial}: {self.type}"

    def __bool__(self) -> bool:
        raise TypeError("the truth of an IR value is known only at run time")

    def __add__(self, other: Operand) -> Value:
        return PRIMITIVES["add"](self, other)

    def __radd__(self, other: Operand) -> Value:
        return PRIMITIVES["add"](other, self)

    def __sub__(self, other: Operand) -> Value:
        return PRIMITIVES["subtract"](self, other)

    def __rsub__(self, other: Operand) -> Value:
        return PRIMITIVES["subtract"](other, self)

    def __mul__(self, other: Operand) -> Value:
        return PRIMITIVES["multiply"](self, other)

    def __rmul__(self, other: Operand) -> Value:
        return PRIMITIVES["multiply"](other, self)

    def __truediv__(self, other: Operand) -> Value:
        return PRIMITIVES["divide"](self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return PRIMITIVES["divide"](other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return PRIMITIVES["floor_divide"](self, other)

    def __mod__(self, other: Operand) -> Value:
        return PRIMITIVES["remainder"](self, other)

    def __neg__(self) -> Value:
        return PRIMITIVES["negative"](self)

    def __lt__(self, other: Operand) -> Value:
        return PRIMITIVES["less"](self, other)

    def __le__(self, other: Operand) -> Value:
        return PRIMITIVES["less_equal"](self, other)

    def __gt__(self, other: Operand) -> Value:
        return PRIMITIVES["greater"](self, other)

    def __ge__(self, other: Operand) -> Value:
        return PRIMITIVES["greater_equal"](self, other)

    def __and__(self, other: Operand) -> Value:
        return PRIMITIVES["logical_and"](self, other)

    def __or__(self, other: Operand) -> Value:
        return PRIMITIVES["logical_or"](self, other)

    def __invert__(self) -> Value:
        return PRIMITIVES["logical_not"](self)


Operand = Value | float


class Const(Value):
    """A scalar known when compiling. Equal constants are one object: make them with `const`."""

    def __init__(self, number: Any, dtype: DType) -> None:
        super().__init__(dtype)
        self.number = number

    def __repr__(self) -> str:
        return repr(self.number)


_constants: weakref.WeakValueDictionary[tuple[DType, str], Const] = weakref.WeakValueDictionary()


def const(number: Any, dtype: DType = INT) -> Const:
    is_whole = dtype is INT and type(number) is int and abs(number) < 2**63
    if not (is_whole or (type(number) is float and dtype == FLOAT)):
        with np.errstate(all="ignore"):
            number = np.asarray(number).astype(dtype).item()
    found = _constants.get(key := (dtype, repr(number)))
    return _constants.setdefault(key, Const(number, dtype)) if found is None else found


def known(value: Value) -> Any:
    """The number in a constant; None for any other value."""
    return value.number if isinstance(value, Const) else None


TRUE, FALSE, ZERO, ONE = const(True, BOOL), const(False, BOOL), const(0), const(1)


@dataclass(frozen=True)
class Origin:
    """The user's line that an operation came from, and whether it belongs to a derivative."""

    location: Location | None = None
    derived: bool = False
    role: str = ""  # For `explain`: "stored", "recomputed" or "copied".
    operation: str = ""  # In a derivative: the primitive that it is the derivative of.


class Attribute:
    """The base of each dataclass that operations hold as an attribute. The parser finds it here."""


# In a kernel: what the passes of a parallel loop are dealt out to.
Workers = Literal["thread", "block", "lane"]


@dataclass(frozen=True)
class LoopMode:
    """How a loop runs. Only `reverse` changes what it computes."""

    reverse: bool = False
    # For differentiation.
    mapped: bool = False  # It comes from `vmap`, so each pass has rows of its own.
    rerun: Literal["always", "if cheap"] | None = None  # Its adjoint runs each pass again.
    snapshots: int | None = None  # It is checkpointed. Zero leaves their number open.
    over_members: bool = False  # It was whole-array code, and is slow unless it is batched.
    # Set by lowering.
    independent: bool = False  # Its passes are independent by construction, with no proof needed.
    parallel: bool = False
    batched: bool = False  # Its passes are about to become the lanes of vector loops.
    vector: bool = False
    serial: bool = False  # It is not to be vectorised.
    # Set for a device.
    team: int = 0  # The threads that work together on each pass.
    shared: bool = False  # The threads of a team share out its passes.
    is_short: bool = False  # Each of those threads gets only a few passes.
    among: Workers | None = None


PLAIN_LOOP = LoopMode()


@dataclass(eq=False, slots=True)
class Op:
    primitive: Primitive
    operands: list[Value]
    attributes: dict[str, Any] = field(default_factory=dict)
    results: list[Value] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    origin: Origin = Origin()
    mode: LoopMode = PLAIN_LOOP

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def __repr__(self) -> str:
        return f"{self.results} = {self.primitive.name}{self.operands}"

    def walk(self) -> Iterator[Op]:
        """This operation, then all that are nested in it."""
        yield self
        for block in self.blocks:
            yield from block.walk()


@dataclass(eq=False, repr=False)
class Block:
    depth: int = 0
    parameters: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Function:
    name: str
    body: Block
    # What has been derived from it as a callee: summaries, and its derivatives.
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def parameters(self) -> list[Value]:
        return self.body.parameters

    @property
    def outputs(self) -> list[Value]:
        return self.body.yields

    def blocks(self) -> list[Block]:
        return [self.body, *(block for op in self.body.walk() for block in op.blocks)]

    def size(self) -> int:
        return sum(1 + len(op.results) for op in self.body.walk())
