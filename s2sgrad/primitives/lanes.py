"""The forms of primitives that LLVM can spread across vector lanes."""

import copy

from s2sgrad.ir.nodes import Op, known
from s2sgrad.ir.primitive import Primitive
from s2sgrad.primitives import functions
from s2sgrad.primitives.arithmetic import add
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.logic import maximum, minimum
from s2sgrad.primitives.special import errors, gammas, logarithms
from s2sgrad.primitives.spelling import slots


class _VectorForm(Elementwise):
    """A call of the function named `support`, for the operands that it covers."""

    def __init__(self, plain: Elementwise, support: str) -> None:
        super().__init__(f"{plain.name}_in_lanes", plain.function, "")
        self.plain, self.support = plain, support

    def template(self, op: Op, target: str) -> str:
        if not _covers(self.plain, op):
            return self.plain.template(op, target)
        if self.plain is gammas.polygamma:
            return "trigamma({1})"
        return f"{self.support}({', '.join(slots(range(len(op.operands))))})"


def _covers(plain: Primitive, op: Op) -> bool:
    if plain is gammas.polygamma:
        return bool(known(op.operands[0]) == 1)
    return plain is not functions.power or op.result.is_float


def has_form_in_lanes(op: Op) -> bool:
    """A power of integers has none, and neither has `polygamma` of an order other than 1."""
    return op.primitive in IN_LANES and _covers(op.primitive, op)


def _scalar_form(plain: Primitive) -> Primitive:
    scalar = copy.copy(plain)
    Primitive.__init__(scalar, f"{plain.name}_by_itself")
    return scalar


# For a total whose order does not matter.
IN_ANY_ORDER: dict[Primitive, Primitive] = {
    each: _VectorForm(each, f"{each.name}_in_any_order") for each in (add, maximum, minimum)
}

_FAMILIES = (
    (functions, "cos cosh exp exp2 expit expm1 log log1p log2 log10 logaddexp sin sinh tan tanh"),
    (functions, "arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt hypot power"),
    (errors, "erf erfc erfcx log_ndtr ndtr"),
    (gammas, "gammaln polygamma psi"),
    (logarithms, "xlog1py xlogy"),
)
IN_LANES: dict[Primitive, Primitive] = {
    plain: _VectorForm(plain, plain.name)
    for plain in (getattr(module, name) for module, names in _FAMILIES for name in names.split())
}
# For a result that is rounded, where an ulp can be a whole step: `floor(log2(8))`.
NEVER_IN_LANES: dict[Primitive, Primitive] = {plain: _scalar_form(plain) for plain in IN_LANES}
