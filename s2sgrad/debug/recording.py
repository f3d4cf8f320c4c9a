"""Turns each tap into a write to a log, and a nudge whose cotangent is the gradient there."""

from collections.abc import Hashable

from s2sgrad.autodiff.tapes import growing, reserve
from s2sgrad.ir.nodes import FLOAT, INT, ZERO, Function, Op, Type, Value, const
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.primitives.arithmetic import convert, stop_gradient
from s2sgrad.primitives.creation import element_count
from s2sgrad.primitives.indexing import Selector, Span, index, update
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.watching import nudge, tap

# See `Logs` for what each holds.
_LOGS = {"records": INT, "integers": INT, "values": FLOAT}


def with_logs(function: Function) -> Function:
    """Adds the nudges as a last parameter, and them and the three logs as last outputs."""
    recorder = _Recorder()
    b, state = recorder.b, recorder.state
    arguments = [b.parameter(each.type, each.name) for each in function.parameters]
    recorder.nudges = b.parameter(Type(FLOAT, (None,)), "watched")
    for log, dtype in _LOGS.items():
        state[log], state[log, "end"] = b.placeholder(Type(dtype, (None,))).called(log), ZERO
    outputs = recorder.inline(function.body, arguments)
    logs = [index.apply(b, [Span(ZERO, state[log, "end"])], state[log]) for log in _LOGS]
    return b.finish(function.name, [*outputs, recorder.nudges, *logs])


class _Recorder(Rewriter):
    nudges: Value

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        ports = super().threaded(op)
        if any(inner.primitive is tap for inner in op.walk()):
            for log, dtype in _LOGS.items():
                ports[log] = growing(Type(dtype, (None,)), log)
                ports[log, "end"] = Port(Type(INT), f"{log}_end")
        return ports

    def visit(self, op: Op) -> None:
        if op.primitive is not tap:
            return super().visit(op)
        x, state = self[op.operands[0]], self.state
        if op["site"] is not None:
            self.push(
                "records", const(op["site"]), state["integers", "end"], state["values", "end"]
            )
        self.push("integers", *x.shape, *([] if x.is_float else [x]))
        if x.is_float:
            self.bind(op.result, nudge(x, self.nudges, state["values", "end"]))
            self.push("values", stop_gradient(x))
        return None

    def push(self, log: str, *entries: Value) -> None:
        state, counts = self.state, [element_count(each) for each in entries]
        if entries:
            reserve(self, [log], sum(counts, state[log, "end"]))
        for entry, count in zip(entries, counts, strict=True):
            start = state[log, "end"]
            place: Selector = Span(start, count) if entry.rank else start
            flat = convert(reshape(entry, count) if entry.rank else entry, dtype=_LOGS[log])
            state[log] = update.apply(self.b, [place], state[log], flat)
            state[log, "end"] = start + count
