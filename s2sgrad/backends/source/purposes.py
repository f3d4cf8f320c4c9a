"""Names the values that the user did not, after the variable that their statement assigns.

t1 = k * x                  rate_part = k * x
rate = t1 / (1 + t1)   ->   rate = rate_part / (1 + rate_part)
"""

import functools
import re
from collections.abc import Iterator

from s2sgrad.ir.nodes import BOOL, INT, Block, Const, Op, Value
from s2sgrad.ir.regions import FOR, is_call
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.indexing import Access, index

_SUBJECT = re.compile(
    r"(?:(return|yield)|(if|elif|while|assert)|for (\w+))\b"
    r"|\W*(?:\w+\.)*(\w+)\s*[^\w\s(.]"  # An assignment, perhaps to an attribute or an element.
    r"|(\w*)"
)


def hints(body: Block) -> dict[Value, str]:
    """For each value that has no name of its own."""
    ops = list(body.walk())
    roles = {value: name for op in reversed(ops) for value, name in _roles(op) if name}
    # A parameter takes its name from the first statement that uses it.
    places = {x: op for op in reversed(ops) for x in op.operands if not isinstance(x, Const)}
    places |= {x: op for op in ops for x in op.results}
    return {
        x: _own(x) or roles.get(x) or _from_statement(x, op)
        for x, op in places.items()
        if not x.name
    }


def plain_hints(body: Block) -> dict[Value, str]:
    """Those that do not depend on the text of any statement."""
    return {x: _own(x) for op in body.walk() for x in op.results if not x.name}


def _roles(op: Op) -> Iterator[tuple[Value, str]]:
    """The values that `op` suggests a name for."""
    if is_call(op):
        yield from zip(op.results, (x.name for x in op["callee"].outputs), strict=True)
        yield from zip(op.operands, (x.name for x in op["callee"].parameters), strict=True)
    elif op.primitive is FOR and (counter := op.blocks[0].parameters[0].name.strip("_")):
        yield from zip(op.operands, (f"{counter}_start", f"{counter}_stop"), strict=False)
    elif isinstance(op.primitive, Access) and (array := op.operands[0].name):
        yield from ((x, f"{array}_at") for x in op.operands[op.primitive.first_selector :])


def _from_statement(value: Value, op: Op) -> str:
    origin = op.origin
    if origin.location is None or not (subject := _subject(origin.location.text)):
        return ""
    if not value.is_float:
        role = "test" if value.dtype == BOOL else "count" if value.dtype == INT else "part"
        return role if subject == role else f"{subject}_{role}"
    is_derivative = origin.derived and origin.role != "recomputed" and value.op is op
    return f"{'d_' * is_derivative}{subject}_part"


@functools.lru_cache(maxsize=256)
def _subject(statement: str) -> str:
    """What a statement is about: the variable that it assigns, or else its first word."""
    match = _SUBJECT.match(statement)
    assert match is not None
    gives, tests, *names = match.groups()
    return "result" if gives else "test" if tests else "".join(filter(None, names))


def _own(value: Value) -> str:
    """A size or a fixed element is named after its array."""
    if (load := value.made_by(index)) and all(isinstance(x, Const) for x in load.operands[1:]):
        array, *position = load.operands
        return array.name and "_".join([array.name, *map(repr, position)])
    if (measurement := value.made_by(size)) and (array := measurement.operands[0]).name:
        return f"{array.name}_len" if array.rank == 1 else f"{array.name}_n{measurement['axis']}"
    return ""
