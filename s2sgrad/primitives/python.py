"""Calls from compiled code back to Python: prints, draws, and what cannot be compiled."""

from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import INT, Op, Value
from s2sgrad.ir.primitive import Primitive, Signature, Tangents
from s2sgrad.primitives.spelling import dtype_name, shape_slots, slots

# A derivative that runs the function more than once makes its calls only the first time. These
# two routines note how many have been made, and go back there to be given the same answers. Their
# operands name the place.
MARK, REWIND = -1, -2
# Whether the call before it raised, in code that has to report its progress before it fails.
HAS_FAILED = -3
# The label of such a report. It takes whole arrays, but runs only ahead of a failure.
PROGRESS = "report of progress"


def without_a_rule(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"calling {name} is supported only on values that carry no derivative", mending(name)
    )


def mending(name: str) -> str:
    """The remedy for a function that cannot be differentiated, and whose derivative is needed."""
    name = name if all(map(str.isidentifier, name.split("."))) else "function"
    return (
        "Ahead of the call, give it a body in supported Python, a custom rule, or differences:\n"
        f"    sg.substitute({name}, body)\n"
        f"    sg.substitute({name}, sg.finite_differences({name}))"
    )


class CallPython(Primitive):
    """call_python(*shape, *arguments; routine, label, dtype, rank). `routine` is a number.

    One that is `pure` is a function of its arguments, and may be called again or not at all.
    One that is `sealed` may be given no derivative, since another call could read it back.
    `failure`, if it has one, is the refusal for a derivative through it.
    """

    has_effect = True
    runs_once = True
    allocates = True

    def infer(self, op: Op) -> Signature:
        return op["dtype"], op.operands[: op["rank"]]

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        if "failure" in op.attributes:
            raise op["failure"].exception(())
        refusal = without_a_rule(op["label"])
        refusal.location = op.origin.location
        raise refusal

    def lost_derivative(self, op: Op) -> UnsupportedError:
        reason: Any = op["failure"].exception(()) if "failure" in op.attributes else None
        refusal = UnsupportedError(
            f"{op['label']} is given a value that carries a derivative, which it cannot pass on to "
            "its result or to a later call",
            "Keep the value in a variable. If it is only a record, wrap it in stop_gradient.",
            op.origin.location,
        )
        if reason is not None:
            refusal.calls = reason.calls
        # A helper runs in Python for a reason of its own, which tells more.
        return refusal if reason is None or reason.location == refusal.location else reason

    def spell(self, op: Op, target: str) -> str:
        dtype, rank = dtype_name(op["dtype"]), op["rank"]
        blank = f"np.empty({shape_slots(0, rank)}, {dtype})" if rank else f"{dtype}(0)"
        arguments = "".join(f"{each}, " for each in slots(range(rank, len(op.operands))))
        return f"call_python({op['routine']}, {op['label']!r}, {blank}, ({arguments}))"


call_python = CallPython("call_python")


def calls_python(op: Op) -> bool:
    return any(inner.primitive is call_python for inner in op.walk())


def reports_progress(op: Op) -> bool:
    return op.primitive is call_python and op["label"] == PROGRESS


def mark(b: Builder, *name: Value) -> Value:
    """With no name, it gives a new one."""
    return b.emit(call_python, *name, routine=MARK, label="mark", dtype=INT, rank=0)


def rewind(b: Builder, *name: Value) -> None:
    b.emit(call_python, *name, routine=REWIND, label="rewind", dtype=INT, rank=0)
