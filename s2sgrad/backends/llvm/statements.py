"""Compiles statements. Control flow is structured, so variables go straight to SSA form."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from s2sgrad.backends.llvm.bridge import Bridge
from s2sgrad.backends.llvm.expressions import Expressions
from s2sgrad.backends.llvm.failures import Convention
from s2sgrad.backends.llvm.interrupts import Fuel
from s2sgrad.backends.llvm.liveness import Liveness, Names
from s2sgrad.backends.llvm.terms import Array, Native, OutsideSubset, Static, Term
from s2sgrad.backends.llvm.utilities import INT32, INT64, RARELY


class Statements(Expressions):
    def __init__(self, bridge: Bridge, namespace: Mapping[str, Any]) -> None:
        super().__init__(bridge, namespace)
        self.context, self.owners = bridge.context, bridge.owners
        self.liveness = Liveness()
        self.result_type: Any = None
        self.stated_type: Any = None  # That of a recursive kernel's result.
        # Only emitted code has fuel. Support code, which may hold a lock, is never interrupted.
        self.fuel: Fuel | None = None

    def nested(self, bridge: Bridge) -> Self:
        """A compiler for statements of this kernel that go into another LLVM function."""
        inner = type(self)(bridge, self.namespace)
        inner.liveness, inner.locals = self.liveness, self.locals
        return inner

    def function(self, body: list[ast.stmt], arguments: dict[str, Term]) -> None:
        assigned = self.liveness.of_body(body).may_assign
        self.locals = assigned.union(arguments)
        self.variables = {k: term for k, term in arguments.items() if k not in assigned}
        self.assign({k: term for k, term in arguments.items() if k in assigned}, self.locals)
        self.body([*body, ast.Return()], frozenset())

    def body(self, statements: Sequence[ast.stmt], after: Names) -> None:
        before, *lives = self.liveness.after_each(statements, after)
        self.assign({}, before)
        for statement, live in zip(statements, lives, strict=True):
            compile_ = getattr(self, f"run_{type(statement).__name__.lower()}", None)
            if compile_ is None or _is_loop_with_else(statement):
                raise OutsideSubset(type(statement).__name__)
            assigned = compile_(statement, live)
            if self.builder.block.is_terminated:
                self.owners.temporaries.clear()
                return
            self.assign(assigned or {}, live)

    def assign(self, terms: dict[str, Term], live: Names) -> None:
        """Assign all at once, and let go of the memory of whatever is no longer `live`."""
        ending = [self.variables.pop(k) for k in self.variables.keys() - (live - terms.keys())]
        dying = [t.owner for t in ending if isinstance(t, Array) and (t.owner or 0) >= 0]
        moves = []
        for name in filter(live.__contains__, terms):
            term = self.variables[name] = terms[name]
            if isinstance(term, Array):
                moves.append((term.owner, self.owners.slot(name)))
                self.variables[name] = replace(term, owner=moves[-1][1])
            elif isinstance(term, tuple) and not all(isinstance(t, Native) for t in term):
                raise OutsideSubset("a variable that holds a tuple of more than numbers")
        self.owners.hand_over(moves, [slot for slot in dying if slot is not None])

    # The method for a simple statement returns the variables that it assigns.

    def run_pass(self, node: ast.Pass, live: Names) -> None:
        pass

    def run_expr(self, node: ast.Expr, live: Names) -> None:
        self.visit(node.value)

    def run_assign(self, node: ast.Assign, live: Names) -> dict[str, Term]:
        term, assigned = self.visit(node.value), dict[str, Term]()
        for target in node.targets:
            self._write(target, term, assigned)
        return assigned

    def _write(self, target: ast.expr, term: Term, assigned: dict[str, Term]) -> None:
        if isinstance(target, ast.Name):
            assigned[target.id] = term
        elif isinstance(target, ast.Tuple) and isinstance(term, tuple):
            for each, item in zip(target.elts, term, strict=True):
                self._write(each, item, assigned)
        elif assigned:
            raise OutsideSubset("an assignment to both variables and elements")
        else:
            self.arrays.store(self._element(target), term)

    def _element(self, target: ast.expr) -> Array:
        array = self.visit(target.value) if isinstance(target, ast.Subscript) else None
        if not isinstance(array, Array) or not isinstance(target, ast.Subscript):
            raise OutsideSubset("an assignment to neither a variable nor an element")
        return self.arrays.part(array, self.visit(target.slice))

    def run_augassign(self, node: ast.AugAssign, live: Names) -> dict[str, Term]:
        target, term = node.target, self.visit(node.value)
        if isinstance(target, ast.Name):
            return {target.id: self.operate(node.op, self.visit_Name(target), term)}
        element = self._element(target)
        self.arrays.store(element, self.operate(node.op, self.arrays.load(element), term))
        return {}

    def run_return(self, node: ast.Return, live: Names) -> None:
        builder, term = self.builder, self.visit(node.value) if node.value else Static(None)
        term = term if self.stated_type is None else self._converted(term, self.stated_type)
        kind = self.bridge.type_of(term)
        if self.result_type not in (None, kind):
            raise OutsideSubset("results of different types")
        self.result_type = kind
        value = self.context.get_return_value(builder, kind, self.bridge.packed(term, owned=True))
        builder.store(value, builder.bitcast(builder.function.args[0], value.type.as_pointer()))
        builder.ret(INT32(0))

    def _converted(self, term: Term, kind: Any) -> Term:
        if isinstance(term, tuple):
            return tuple(map(self._converted, term, kind))
        return Native(self.bridge.cast(term, kind), kind) if isinstance(term, Native) else term

    def run_assert(self, node: ast.Assert, live: Names) -> None:
        """An assertion on the size of an axis also makes that size a constant, for LLVM."""
        with self.builder.if_then(self.builder.not_(self.truth(self.visit(node.test))), False):
            self.context.call_conv.return_user_exc(self.builder, AssertionError)
        match node.test:
            case ast.Compare(
                ast.Subscript(ast.Attribute(ast.Name(name), "shape"), ast.Constant(int(axis))),
                [ast.Eq()],
                [ast.Constant(int(size))],
            ) if isinstance(array := self.variables[name], Array):
                shape = tuple(INT64(size) if k == axis else n for k, n in enumerate(array.shape))
                self.variables[name] = replace(array, shape=shape)

    def run_raise(self, node: ast.Raise, live: Names) -> None:
        if not isinstance(node.exc, ast.Call):
            raise OutsideSubset("an exception that is not made on the spot")
        kind, terms = self.visit(node.exc.func).object, self.all(node.exc.args)
        arguments = tuple(
            t.object if isinstance(t, Static) else self.bridge.packed(t) for t in terms
        )
        kinds = tuple(None if isinstance(t, Static) else self.bridge.type_of(t) for t in terms)
        if any(isinstance(each, Array | tuple) for each in terms):
            raise OutsideSubset("an exception that holds more than numbers")
        if any(kinds):
            Convention(self.context).return_dynamic_user_exc(self.builder, kind, arguments, kinds)
        else:
            self.context.call_conv.return_user_exc(self.builder, kind, arguments)

    # Control flow

    def run_if(self, node: ast.If, live: Names) -> None:
        builder, test = self.builder, self.visit(node.test)
        if isinstance(test, Native) and test.literal is not None:
            return self.body(node.body if test.literal else node.orelse, live)
        blocks, before, ends = [builder.append_basic_block() for _ in range(2)], self.variables, []
        condition = self.truth(test)
        self.owners.hand_over([], [])
        branch = builder.cbranch(condition, *blocks)
        if isinstance(node.body[-1], ast.Raise):
            branch.set_weights(RARELY)
        for block, statements in zip(blocks, (node.body, node.orelse), strict=True):
            builder.position_at_end(block)
            self.variables = dict(before)
            self.body(statements, live)
            if not builder.block.is_terminated:
                ends.append((builder.block, self.variables))
        return self._join(ends) if ends else None

    def _join(self, ends: list[tuple[Any, dict[str, Term]]]) -> None:
        builder, first, last = self.builder, ends[0][1], ends[-1][1]
        join = builder.append_basic_block()
        builder.position_at_end(join)
        self.variables = {name: term for name, term in first.items() if name in last}
        differing = [name for name, term in self.variables.items() if last[name] is not term]
        for name in differing:
            kind = self.bridge.unified([first[name], last[name]])
            self.variables[name] = self._phi(first[name], kind)
        for block, variables in ends:
            with builder.goto_block(block):
                for name in differing:
                    self._feed(self.variables[name], variables[name])
                builder.branch(join)

    def _phi(self, like: Term, kind: Any) -> Term:
        if not isinstance(like, Array):
            return Native(self.builder.phi(self.context.get_value_type(kind)), kind)
        if kind != like.type:
            raise OutsideSubset("arrays of different layouts meet")
        return like.with_fields([self.builder.phi(each.type) for each in like.fields])

    def _feed(self, phi: Term, term: Term) -> None:
        """Give a phi its value for control that comes from the current block."""
        if self.bridge.unified([phi, term]) != self.bridge.type_of(phi):
            raise OutsideSubset("a variable whose type widens in a loop")
        if isinstance(phi, Array) and isinstance(term, Array):
            steps = term.steps(self.builder) if phi.strides else None
            pairs = list(zip(phi.fields, replace(term, strides=steps).fields, strict=True))
        else:
            assert isinstance(phi, Native)
            pairs = [(phi.value, self.bridge.cast(term, phi.type))]
        for node, value in pairs:
            node.add_incoming(value, self.builder.block)


def _is_loop_with_else(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.For | ast.While) and bool(statement.orelse)
