"""IR as text, for people and for tests."""

from collections import Counter
from collections.abc import Iterable, Iterator

from s2sgrad.ir.nodes import PLAIN_LOOP, Block, Const, Function, Op, Value


def show(function: Function) -> str:
    printer = _Printer()
    header = f"function {function.name}({printer.declare(function.parameters)}):"
    return "\n".join([header, *printer.block(function.body, "    ", "return")]) + "\n"


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.taken: Counter[str] = Counter()

    def name(self, value: Value) -> str:
        if isinstance(value, Const):
            return repr(value.number)
        if value not in self.names:
            count = self.taken[value.name]
            self.taken[value.name] += 1
            numbered = f"{value.name}.{count}" if count else value.name
            self.names[value] = f"%{numbered if value.name else count}"
        return self.names[value]

    def refer(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {value.type}" for value in values)

    def block(self, block: Block, indent: str, ending: str) -> Iterator[str]:
        for op in block.ops:
            yield from self.op(op, indent)
        yield f"{indent}{ending} {self.refer(block.yields)}".rstrip()

    def op(self, op: Op, indent: str) -> Iterator[str]:
        mode = {k: v for k, v in vars(op.mode).items() if v is not getattr(PLAIN_LOOP, k)}
        shown = (op.attributes | mode).items()
        attributes = ", ".join(f"{k}={v}" for k, v in shown if v is not False)
        arguments = "; ".join(part for part in (self.refer(op.operands), attributes) if part)
        results = f"{self.declare(op.results)} = " if op.results else ""
        yield f"{indent}{results}{op.primitive.name}({arguments})"
        for block in op.blocks:
            yield f"{indent}  block({self.declare(block.parameters)}):"
            yield from self.block(block, indent + "    ", "yield")
