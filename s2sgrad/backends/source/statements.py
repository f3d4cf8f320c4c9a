"""Writes one function: compound expressions, few variables, and the user's names and lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from s2sgrad.backends.source import expressions
from s2sgrad.backends.source.expressions import Expression, fill, slots_in, variable
from s2sgrad.backends.source.names import comment, identifier
from s2sgrad.backends.source.purposes import hints
from s2sgrad.backends.source.scope import ModuleScope
from s2sgrad.backends.source.variables import Variables
from s2sgrad.core.errors import Location
from s2sgrad.ir.liveness import Live, Liveness
from s2sgrad.ir.nodes import BOOL, INT, TRUE, ZERO, Block, Const, Op, Value
from s2sgrad.ir.regions import (
    FOR,
    IF,
    LOOPS,
    RECURSIVE,
    carried,
    inputs,
    is_call,
    is_region,
    repeats,
    written_by,
)
from s2sgrad.primitives.arithmetic import is_index
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.parallel import own_copy
from s2sgrad.primitives.spelling import dtype_name

LONGEST_EXPRESSION = 88
# CPython builds a much longer tuple piece by piece, and Numba cannot follow that across a branch.
LONGEST_LIST = 8
# A callee of this size, with no loop or call, is too quick to delay Ctrl-C.
QUICK_CALLEE = 200


class FunctionWriter:
    """A value that is used once waits, as an expression, to be written where it is used."""

    leading_parameters: tuple[str, ...] = ()  # Names that the signature has, but the IR lacks.
    find_hints = staticmethod(hints)

    def __init__(self, module: ModuleScope, liveness: Liveness) -> None:
        self.module, self.target, self.liveness = module, module.dialect, liveness
        self.variables = Variables(module.reserved)
        self.waiting: dict[Value, Expression] = {}
        self.offsets: dict[Value, Expression] = {}  # Like `i + 1`: written out at every use.
        self.hints: dict[Value, str] = {}
        self.uses: Counter[Value] = Counter()
        self.used_elsewhere: set[Value] = set()
        self.loops: list[Op] = []
        self.recursions: list[Op] = []  # Regions that the module has to define as functions.
        self.lines: list[str] = []
        self.depth = 1
        self.floor = ""  # In a function that watches its stack: the variable for that.
        self.watches = False  # Whether its long loops spend the fuel that all calls share.
        self.commented: set[Location] = set()
        self.in_place: Collection[int] = ()  # The positions of outputs that lie in a parameter.

    def write(
        self, name: str, parameters: Sequence[Value], body: Block, *, descends: bool = False
    ) -> list[str]:
        """A compiled recursive function `descends`: it watches its stack, and for Ctrl-C."""
        self.count_uses(body)
        self.hints = self.find_hints(body) | {x: name for x, name in self.hints.items() if name}
        variables = self.variables
        names = [variables.put(each, variables.fresh(self.hint(each))) for each in parameters]
        for parameter, array in zip(parameters, names, strict=True):
            self.state_sizes(parameter, array)
        if descends:
            self.watches = True
            names.append(floor := variables.fresh("stack_floor"))
            self.floor = variables.put(Value(INT), floor)
            self.line(f"{floor} = descend({floor})")
        self.block(body)
        outputs = [each for k, each in enumerate(body.yields) if k not in self.in_place]
        self.line(f"return {', '.join(map(str, self.take_all(outputs)))}".rstrip())
        return [f"def {name}({', '.join([*self.leading_parameters, *names])}):", *self.lines]

    def write_callee(self, name: str, call: Op) -> list[str]:
        """The arrays that it writes to are not returned."""
        callee, ops = call["callee"], list(call["callee"].body.walk())
        self.in_place = {result for _, result in call.attributes.get("writes", ())}
        is_quick = callee.size() <= QUICK_CALLEE and not any(repeats(x) or is_call(x) for x in ops)
        if self.target == "cpu" and not is_quick:
            self.watches = True
            self.line("keep_watch()")
        return self.write(name, callee.parameters, callee.body)

    def state_sizes(self, parameter: Value, name: str) -> None:
        """Asserts the known sizes of a parameter that its strides depend on."""
        for axis, length in enumerate(parameter.type.sizes if self.target == "cpu" else ()):
            if axis and length is not None and self.uses[parameter]:
                self.line(f"assert {name}.shape[{axis}] == {length}")

    def count_uses(self, block: Block) -> None:
        def use(values: Sequence[Value]) -> None:
            self.uses.update(values)
            self.used_elsewhere.update(each for each in values if each.block is not block)

        use(block.yields)
        for op in reversed(block.ops):
            if is_region(op) or op.primitive is require:
                use(op.operands)
            elif op.primitive.has_effect or self.uses[op.result]:
                use([op.operands[k] for k in slots_in(self.template(op))])
            if op.primitive is RECURSIVE or (is_region(op) and not op.blocks):
                self.used_elsewhere.update(self.liveness.captured[op])
                self.uses.update(self.liveness.captured[op])
                continue
            for inner in op.blocks:
                self.count_uses(inner)

    # Lines and expressions

    def template(self, op: Op) -> str:
        return op.primitive.spell(op, self.target)

    def literal(self, constant: Const, typed: bool) -> Expression:
        return expressions.literal(constant, self.target, typed)

    def line(self, text: str, op: Op | None = None) -> None:
        is_adjoint = op is not None and op.origin.derived and not op.primitive.allocates
        location = op.origin.location if op and is_adjoint else None
        if location is not None and location not in self.commented and location.code[-1:] != ":":
            self.lines.append("    " * self.depth + comment(location.code))
            self.commented.add(location)
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def indented(self, header: str) -> Iterator[None]:
        self.line(header)
        start, outside, self.commented = len(self.lines), self.commented, set()
        self.depth += 1
        yield
        if len(self.lines) == start and header == "else:":
            self.lines.pop()
        elif len(self.lines) == start:
            self.line("pass")
        self.depth, self.commented = self.depth - 1, outside

    def take(self, value: Value, typed: bool = True) -> Expression:
        if isinstance(value, Const):
            return self.literal(value, typed)
        if value in self.waiting:
            return self.waiting.pop(value)
        return self.offsets.get(value) or variable(self.variables.home[value], bool(value.rank))

    def take_all(self, values: Sequence[Value]) -> list[Expression]:
        if len(values) > LONGEST_LIST:
            self.flush()
        return [self.take(each) for each in values]

    def flush(self, names: Collection[str] | None = None, memory: bool = False) -> None:
        """Write out the waiting expressions that read what is about to change; by default all."""
        for value, expression in list(self.waiting.items()):
            is_stale = names is None or not expression.variables.isdisjoint(names)
            if is_stale or (memory and expression.reads_memory):
                name = self.variables.put(value, self.variables.fresh(self.hint(value)))
                self.line(f"{name} = {self.waiting.pop(value)}", value.op)

    def hint(self, value: Value) -> str:
        return value.name or self.hints.get(value, "")

    def choose(
        self,
        value: Value,
        live: Live,
        first: Sequence[str | None] = (),
        taken: Collection[str] = (),
    ) -> str:
        """An array with no name gets a new variable, since it may be a view with other strides."""
        hint, is_new = self.hint(value), bool(value.rank) and not value.name
        return self.variables.choose(value, hint, live, first, taken, is_new=is_new)

    def live_after(self, op: Op) -> Live:
        return self.liveness.after[op].union(self.counters())

    def counters(self) -> list[Value]:
        return [loop.blocks[0].parameters[0] for loop in self.loops if loop.primitive is FOR]

    def move(self, names: Sequence[str], values: Sequence[Value]) -> None:
        """Assign all at once. Separate statements do, unless one overwrites what another reads."""
        moves = list(zip(names, self.take_all(values), values, strict=True))
        moves = [move for move in moves if move[0] != move[1].text]
        self.flush()
        while moves:
            safe = (
                m for m in moves if not any(m[0] in o[1].variables for o in moves if o is not m)
            )
            move = next(safe, None)
            if move is None:
                targets, sources = (", ".join(str(m[k]) for m in moves) for k in (0, 1))
                return self.line(f"{targets} = {sources}")
            moves.remove(move)
            name, expression, value = move
            self.line(expressions.assignment(name, expression, bool(value.rank)), value.op)
        return None

    # Operations

    def block(self, block: Block) -> None:
        for op in block.ops:
            if op.primitive is require:
                self.check(op)
            elif op.primitive is IF:
                self.branch(op)
            elif op.primitive in LOOPS:
                self.loop(op)
            elif is_call(op):
                self.call(op)
            elif is_region(op):
                self.recurse(op)
            elif op.primitive.has_effect and not any(self.uses[each] for each in op.results):
                self.effect(op)
            elif self.uses[op.result]:
                self.operation(op)

    def spelled(self, op: Op) -> Expression:
        template = self.template(op)
        slots, typed = dict.fromkeys(slots_in(template)), op.primitive.needs_typed_constants
        expression = fill(template, {k: self.take(op.operands[k], typed) for k in slots})
        if op.primitive.writes_in_place or op.primitive.changes_memory:
            self.flush((), memory=True)
        return expression

    def effect(self, op: Op) -> None:
        self.line(expressions.tidied(self.spelled(op).text), op)

    def operation(self, op: Op) -> None:
        result, primitive = op.result, op.primitive
        if primitive is own_copy:
            self.variables.put(result, self.variables.home[op.operands[0]])
            return
        if primitive.writes_in_place and op.operands[0] in self.waiting:
            array = op.operands[0]
            name = self.variables.put(array, self.variables.fresh(array.name or self.hint(result)))
            self.line(f"{name} = {self.waiting.pop(array)}", array.op)
        expression = self.spelled(op)
        if primitive.writes_in_place:
            self.variables.put(result, self.variables.home[op.operands[0]])
            self.line(expressions.tidied(expression.text), op)
        elif self.is_offset(result):
            self.offsets[result] = expression
        elif self.can_wait(result, expression) and not primitive.has_effect:
            self.waiting[result] = expression
        else:
            name = self.choose(result, self.live_after(op))
            self.flush([name])
            self.variables.put(result, name)
            self.line(expressions.assignment(name, expression, bool(result.rank)), op)

    def is_offset(self, value: Value) -> bool:
        assert value.op is not None
        variables = [each for each in value.op.operands if not isinstance(each, Const)]
        is_plain = value.affine is not None and not value.name and len(variables) == 1
        return is_plain and variables[0] in self.counters()

    def can_wait(self, value: Value, expression: Expression) -> bool:
        is_single = self.uses[value] == 1 and value not in self.used_elsewhere
        return is_single and not value.name and len(expression.text) <= LONGEST_EXPRESSION

    def check(self, op: Op) -> None:
        condition, when, *details = op.operands
        tests = [] if when is TRUE else [self.take(when)]
        if not isinstance(condition, Const):
            is_ordered = condition.op is not None and is_index(condition.op)
            tests.append(expressions.negation(self.take(condition), is_ordered))
        given = [self.take(each) for each in details]
        test = fill(" and ".join(f"{{{k}}}" for k in range(len(tests))) or "True", tests)
        with self.indented(f"if {test}:"):
            self.fail(op, given)

    def fail(self, check: Op, details: list[Expression]) -> None:
        kind, message = self.module.failure(check["failure"])
        self.line(f"raise {kind}({', '.join([message, *map(str, details)])})")

    # Regions

    def branch(self, op: Op) -> None:
        condition = self.take(op.operands[0])
        self.flush()
        variables, names, live = self.variables, list[str](), self.live_after(op)
        for k, result in enumerate(op.results):
            held = [variables.home.get(_start(block.yields[k], block)) for block in op.blocks]
            held = [name for name in held if result.rank or _is_named_like(name, result)]
            names.append(self.choose(result, live, held, names))
        blocks, before = op.blocks, dict(variables.occupant)
        if self.is_idle(blocks[0], names):
            blocks, condition = blocks[::-1], expressions.negation(condition, False)
        for block, header in zip(blocks, (f"if {condition}:", "else:"), strict=True):
            variables.occupant = dict(before)
            self.body(header, block, names)
        variables.occupant = before
        for result, name in zip(op.results, names, strict=True):
            variables.put(result, name)

    def is_idle(self, block: Block, names: list[str]) -> bool:
        return not block.ops and [self.variables.home.get(v) for v in block.yields] == names

    def loop(self, op: Op) -> None:
        (body,), variables, names = op.blocks, self.variables, list[str]()
        live = self.live_after(op).union(self.liveness.captured[op])
        if op.primitive is FOR:
            live = live.union(op.operands[:2])
            bounds = self.range(op, *(self.take(each) for each in op.operands[:2]))
        taken = set(bounds.variables) if op.primitive is FOR else set()
        for first, parameter, result in zip(inputs(op), carried(op), op.results, strict=True):
            held = variables.home.get(first)
            held = held if first.rank or _is_named_like(held, parameter) else None
            hint = parameter.name or result.name or first.name or self.hint(result)
            others = [each for each in inputs(op) if each.rank and each is not first]
            names.append(variables.choose(result, hint, live.union(others), [held], taken))
            taken.add(names[-1])
        self.move(names, inputs(op))
        for parameter, name in zip(carried(op), names, strict=True):
            variables.put(parameter, name)
        self.loops.append(op)
        if op.primitive is FOR:
            counter = body.parameters[0]
            name = variables.choose(counter, counter.name.strip("_") or "step", live, taken=taken)
            self.count(op, variables.put(counter, name), bounds, names)
        else:
            self.body(f"while {names[0]}:", body, names)
        self.loops.pop()
        for result, name in zip(op.results, names, strict=True):
            variables.put(result, name)

    def count(self, loop: Op, counter: str, bounds: Expression, names: list[str]) -> None:
        kind = "prange" if loop.mode.parallel else "vrange" if loop.mode.vector else "range"
        arguments = ", ".join([bounds.text, *self.totals(loop)])
        self.body(f"for {counter} in {kind}({arguments}):", loop.blocks[0], names)

    def range(self, op: Op, start: Expression, stop: Expression) -> Expression:
        """The arguments of the loop's range."""
        if op.mode.reverse:
            text = f"{expressions.minus_one(stop)}, {expressions.minus_one(start)}, -1"
        else:
            text = str(stop) if op.operands[0] is ZERO else f"{start}, {stop}"
        return Expression(text, start.variables | stop.variables)

    def totals(self, loop: Op) -> Iterator[str]:
        """The keywords of a `prange`, which name the variables that each thread has a copy of."""
        totals = defaultdict(list)
        for op in loop.blocks[0].ops if loop.mode.parallel else ():
            if op.primitive is own_copy:
                totals[op["kind"]].append(self.variables.home[op.operands[0]])
        for kind, names in totals.items():
            yield f"{kind}=({names[0]},)" if len(names) == 1 else f"{kind}=({', '.join(names)})"

    def body(self, header: str, block: Block, names: list[str]) -> None:
        for value, name in zip(block.yields, names, strict=True):
            if value.block is block:
                self.variables.wished[value] = name
        with self.indented(header):
            is_pass = bool(self.loops) and block is self.loops[-1].blocks[0]
            if self.watches and is_pass and _may_be_long(self.loops[-1]):
                self.line("keep_watch()")
            self.block(block)
            self.move(names, block.yields)

    def call(self, op: Op) -> None:
        written = {result: array for array, result in written_by(op)}
        for array in filter(self.waiting.__contains__, written.values()):
            name = self.variables.put(array, self.variables.fresh(array.name))
            self.line(f"{name} = {self.waiting.pop(array)}", array.op)
        arguments = ", ".join(map(str, self.take_all(op.operands)))
        self.flush()
        for result, array in written.items():
            self.variables.put(result, self.variables.home[array])
        self.assign_results(op, f"{self.module.callees[op['callee']]}({arguments})", written)

    def assign_results(self, op: Op, call: str, in_place: Collection[Value] = ()) -> None:
        names, taken = list[str](), [self.variables.home[each] for each in in_place]
        for result in (each for each in op.results if each not in in_place):
            name = self.choose(result, self.live_after(op), taken=names + taken)
            names.append(self.variables.put(result, name))
        self.line(f"{', '.join(names)} = {call}" if names else call, op)

    def recurse(self, op: Op) -> None:
        if op.primitive is RECURSIVE:
            self.recursions.append(op)
        function = self.module.names[op["label"]]
        values = [*op.operands, *self.liveness.captured[op]]
        # Numba would compile the function once more for each bare literal.
        arguments = ", ".join(
            f"{dtype_name(value.dtype)}({text})"
            if value.dtype in (BOOL, INT) and isinstance(value, Const) and self.target == "cpu"
            else str(text)
            for value, text in zip(values, self.take_all(values), strict=True)
        )
        if self.module.target == "cpu":
            arguments = ", ".join(filter(None, [arguments, self.floor or "np.int64(0)"]))
        self.flush()
        self.assign_results(op, f"{function}({arguments})")


def _may_be_long(loop: Op) -> bool:
    """False for an innermost loop over an array, which is short, and for lanes and threads."""
    if loop.mode.vector or loop.mode.parallel:
        return False
    ops = list(loop.blocks[0].walk())
    has_elements = any(each.rank for op in ops for each in op.operands)
    return loop.primitive is not FOR or not has_elements or any(op.primitive in LOOPS for op in ops)


def _is_named_like(name: str | None, value: Value) -> bool:
    stem = re.escape(identifier(value.name)) if value.name else ".*"
    return name is not None and re.fullmatch(rf"{stem}(_\d+)?", name) is not None


def _start(value: Value, block: Block) -> Value:
    """The value from outside `block` whose variable `value` will have inherited."""
    while (op := value.op) is not None and value.block is block:
        if written := [array for array, result in written_by(op) if result is value]:
            value = written[0]
        elif op.primitive in LOOPS and value.rank:
            value = inputs(op)[op.results.index(value)]
        else:
            break
    return value
