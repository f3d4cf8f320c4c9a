"""Compiles expressions."""

import ast
import builtins
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numba import types

from s2sgrad.backends.llvm.arrays import Arrays
from s2sgrad.backends.llvm.bridge import Bridge
from s2sgrad.backends.llvm.terms import Array, Native, OutsideSubset, Static, Term

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

Lazy = Callable[[], Term]


class Expressions(ast.NodeVisitor):
    def __init__(self, bridge: Bridge, namespace: Mapping[str, Any]) -> None:
        self.bridge, self.builder, self.namespace = bridge, bridge.builder, namespace
        self.arrays = Arrays(bridge)
        self.variables: dict[str, Term] = {}
        self.locals: frozenset[str] = frozenset()

    def generic_visit(self, node: ast.AST) -> Any:
        raise OutsideSubset(type(node).__name__)

    def truth(self, term: Term) -> Any:
        return self.bridge.cast(term, types.boolean)

    def visit_Constant(self, node: ast.Constant) -> Term:
        return self.bridge.constant(node.value)

    def visit_Name(self, node: ast.Name) -> Term:
        if node.id in self.variables:
            return self.variables[node.id]
        if node.id in self.locals:
            raise OutsideSubset(f"{node.id} may be unbound")
        is_global = node.id in self.namespace
        return self.bridge.constant((self.namespace if is_global else vars(builtins))[node.id])

    def visit_Slice(self, node: ast.Slice) -> slice:
        if node.step is not None:
            raise OutsideSubset("a slice with a step")
        return slice(*(end and self.visit(end) for end in (node.lower, node.upper)))

    def visit_Tuple(self, node: ast.Tuple) -> Term:
        return self.all(node.elts)

    def all(self, nodes: Sequence[ast.expr]) -> tuple[Term, ...]:
        parts = (
            self.visit(node.value) if isinstance(node, ast.Starred) else [self.visit(node)]
            for node in nodes
        )
        return tuple(term for part in parts for term in part)

    def visit_Attribute(self, node: ast.Attribute) -> Term:
        base = self.visit(node.value)
        if isinstance(base, Static):
            return self.bridge.constant(getattr(base.object, node.attr))
        if not isinstance(base, Array):
            raise OutsideSubset(f"the attribute {node.attr}")
        return self.arrays.attribute(base, node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Term:
        base = self.visit(node.value)
        if isinstance(base, Array):
            part = self.arrays.part(base, self.visit(node.slice))
            return part if part.shape else self.arrays.load(part)
        if isinstance(base, tuple) and isinstance(node.slice, ast.Slice):
            ends = (node.slice.lower, node.slice.upper, node.slice.step)
            start, stop, step = (None if end is None else ast.literal_eval(end) for end in ends)
            return base[start:stop:step]
        position = self.visit(node.slice)
        if isinstance(base, tuple) and getattr(position, "literal", None) is not None:
            item: Term = base[position.literal]
            return item
        return self.bridge.call(operator.getitem, [base, position])

    # Operators

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Term:
        if isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant):
            return self.bridge.constant(ast.literal_eval(node))
        return self.operate(node.op, self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Term:
        return self.operate(node.op, self.visit(node.left), self.visit(node.right))

    def operate(self, symbol: ast.AST, *operands: Term) -> Term:
        numbers = [each for each in operands if isinstance(each, Native)]
        if (function := OPERATORS.get(type(symbol))) is None or len(numbers) < len(operands):
            raise OutsideSubset("an operator on more than numbers")
        exponent = numbers[-1].literal if isinstance(symbol, ast.Pow) else None
        if type(exponent) is int and exponent > 0:
            return self._power(numbers[0], exponent)
        if isinstance(symbol, ast.cmpop) and all(each.literal is not None for each in numbers):
            return self.bridge.constant(bool(function(*(each.literal for each in numbers))))
        return self.bridge.call(function, operands)

    def _power(self, base: Term, exponent: int) -> Term:
        if exponent == 1:
            return base
        half = self._power(base, exponent // 2)
        square = self.operate(ast.Mult(), half, half)
        return self.operate(ast.Mult(), square, base) if exponent % 2 else square

    def visit_Compare(self, node: ast.Compare) -> Term:
        terms = self.all([node.left, *node.comparators])
        tests = map(self.operate, node.ops, terms, terms[1:])
        return reduce(lambda x, y: self.operate(ast.BitAnd(), x, y), tests)

    def visit_BoolOp(self, node: ast.BoolOp) -> Term:
        first, *rest = node.values
        left, right = self.visit(first), ast.BoolOp(node.op, rest) if rest[1:] else rest[0]
        arms = [lambda: self.visit(right), lambda: left]
        return self._choose(left, arms if isinstance(node.op, ast.And) else arms[::-1], rest)

    def visit_IfExp(self, node: ast.IfExp) -> Term:
        arms = [lambda: self.visit(node.body), lambda: self.visit(node.orelse)]
        return self._choose(self.visit(node.test), arms, [node.body, node.orelse])

    def _choose(self, test: Term, arms: Sequence[Lazy], skippable: Sequence[ast.expr]) -> Term:
        bridge, builder, condition = self.bridge, self.builder, self.truth(test)
        # Vector lanes compute both sides anyway.
        if self.arrays.access_group is not None or all(map(_is_harmless, skippable)):
            terms = [arm() for arm in arms]
            kind = self._number_type(terms)
            return Native(builder.select(condition, *(bridge.cast(t, kind) for t in terms)), kind)
        blocks, ends = [builder.append_basic_block() for _ in arms], []
        builder.cbranch(condition, *blocks)
        for block, arm in zip(blocks, arms, strict=True):
            builder.position_at_end(block)
            ends.append((arm(), builder.block))
        kind, join = self._number_type([term for term, _ in ends]), builder.append_basic_block()
        builder.position_at_end(join)
        chosen = builder.phi(bridge.context.get_value_type(kind))
        for term, block in ends:
            with builder.goto_block(block):
                chosen.add_incoming(bridge.cast(term, kind), builder.block)
                builder.branch(join)
        return Native(chosen, kind)

    def _number_type(self, terms: Sequence[Term]) -> Any:
        if not all(isinstance(each, Native) for each in terms):
            raise OutsideSubset("a choice between more than numbers")
        return self.bridge.unified(terms)

    # Calls

    def visit_Call(self, node: ast.Call) -> Term:
        method = node.func
        if isinstance(method, ast.Attribute) and method.attr in ("copy", "reshape"):
            array, *arguments = self.all([method.value, *node.args])
            if isinstance(array, Array):
                result: Term = getattr(self.arrays, method.attr)(array, *arguments)
                return result
        callee = self.visit(node.func)
        if not isinstance(callee, Static):
            raise OutsideSubset("a call of a variable")
        if node.keywords:
            keywords = {str(each.arg): self.visit(each.value) for each in node.keywords}
            return self.bridge.call(callee.object, self.all(node.args), **keywords)
        return self._call(callee.object, self.all(node.args))

    def _call(self, function: Any, arguments: tuple[Term, ...]) -> Term:
        first = arguments[0] if arguments else None
        if function in (np.empty, np.zeros, np.full):
            made: Term = getattr(self.arrays, function.__name__)(*arguments)
            return made
        if function is len and isinstance(first, Array):
            return Native(first.shape[0], types.int64)
        if function in (min, max) and len(arguments) == 2:
            beats = self.operate(ast.Lt() if function is min else ast.Gt(), *arguments[::-1])
            return self._choose(beats, [lambda: arguments[1], lambda: arguments[0]], [])
        return self.bridge.call(function, arguments)


def _is_harmless(node: ast.expr) -> bool:
    """Whether it is quick and safe to compute where Python would not have."""
    return not any(isinstance(each, ast.Subscript | ast.Call | ast.Pow) for each in ast.walk(node))
