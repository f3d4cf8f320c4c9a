"""Python expressions under construction."""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from s2sgrad.ir.nodes import BOOL, FLOAT, INT, Const
from s2sgrad.primitives.spelling import dtype_name

_SLOT = re.compile(r"\{(\d+)\}")
_PAIRS = [(ast.Eq, ast.NotEq), (ast.Lt, ast.GtE), (ast.LtE, ast.Gt)]


@dataclass(frozen=True)
class Expression:
    """Source text, with what it depends on. Python's own parser and printer place the brackets."""

    text: str
    variables: frozenset[str] = frozenset()
    reads_memory: bool = False

    def __str__(self) -> str:
        return self.text


def variable(name: str, is_array: bool = False) -> Expression:
    return Expression(name, frozenset({name}), is_array)


def slots_in(template: str) -> list[int]:
    return [int(number) for number in _SLOT.findall(template)]


def fill(template: str, operands: Sequence[Expression] | dict[int, Expression]) -> Expression:
    used = [operands[slot] for slot in slots_in(template)]
    text = _normalized(_SLOT.sub(lambda match: f"({operands[int(match[1])]})", template))
    variables = frozenset().union(*(each.variables for each in used))
    return Expression(text, variables, any(each.reads_memory for each in used))


@lru_cache(maxsize=4096)
def _normalized(source: str) -> str:
    return ast.unparse(ast.parse(source))


def literal(constant: Const, target: str, typed: bool) -> Expression:
    """A constant. `typed`: in CPython it needs a NumPy type, as no other operand gives it one."""
    number, dtype = constant.number, constant.dtype
    text = repr(number)
    if isinstance(number, float) and not math.isfinite(number):
        text = text.replace("inf", "np.inf").replace("nan", "np.nan")
    is_bare = dtype in (BOOL, INT) or (dtype == FLOAT if target == "cpu" else not typed)
    return Expression(text if is_bare else f"{dtype_name(dtype)}({text})")


def negation(condition: Expression, is_ordered: bool) -> Expression:
    """`not condition`. `is_ordered`: no NaN is compared, so `<` may become `>=`."""
    node = ast.parse(condition.text, mode="eval").body
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return Expression(ast.unparse(node.operand), condition.variables)
    pairs = _PAIRS if is_ordered else _PAIRS[:1]
    opposites: dict[type, type] = {a: b for pair in pairs for a, b in (pair, pair[::-1])}
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in opposites:
        flipped = ast.Compare(node.left, [opposites[type(node.ops[0])]()], node.comparators)
        return Expression(ast.unparse(flipped), condition.variables)
    return fill("not {0}", [condition])


def minus_one(integer: Expression) -> str:
    """The text of `integer - 1`, with the 1 folded into a constant, as in `n + 2` or `5`."""
    match node := ast.parse(integer.text, mode="eval").body:
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            return str(ast.literal_eval(node) - 1)
        case ast.BinOp(
            ast.Name() | ast.Call(ast.Name("len"), [ast.Name()]) as base,
            ast.Add() | ast.Sub() as sign,
            ast.Constant(int(number)),
        ):
            text, offset = ast.unparse(base), (number if isinstance(sign, ast.Add) else -number) - 1
            return f"{text} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else text
    return fill("{0} - 1", [integer]).text


def assignment(name: str, value: Expression, is_array: bool) -> str:
    node = ast.parse(value.text, mode="eval").body
    if isinstance(node, ast.BinOp) and not is_array and ast.unparse(node.left) == name:
        return ast.unparse(ast.AugAssign(ast.Name(name), node.op, node.right))
    return f"{name} = {value}"


def tidied(statement: str) -> str:
    """`a[i] += -x` as `a[i] -= x`."""
    node = ast.parse(statement).body[0]
    if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
        term = node.value
        if isinstance(term, ast.UnaryOp) and isinstance(term.op, ast.USub):
            return ast.unparse(ast.AugAssign(node.target, ast.Sub(), term.operand))
    return statement
