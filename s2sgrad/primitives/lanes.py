"""The forms of primitives that LLVM can spread across vector lanes."""

import copy

from s2sgrad.ir.primitive import Primitive
from s2sgrad.primitives import functions
from s2sgrad.primitives.arithmetic import add
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.logic import maximum, minimum
from s2sgrad.primitives.spelling import slots


def _vector_form(plain: Elementwise, support: str) -> Elementwise:
    source = f"{support}({', '.join(slots(range(len(plain.partials))))})"
    return Elementwise(f"{plain.name}_in_lanes", plain.function, source)


def _scalar_form(plain: Primitive) -> Primitive:
    scalar = copy.copy(plain)
    Primitive.__init__(scalar, f"{plain.name}_by_itself")
    return scalar


# For a total whose order does not matter.
IN_ANY_ORDER: dict[Primitive, Primitive] = {
    each: _vector_form(each, f"{each.name}_in_any_order") for each in (add, maximum, minimum)
}

_ELEMENTARY = "cos cosh exp exp2 expit expm1 log log1p log2 logaddexp sin sinh tan tanh"
IN_LANES: dict[Primitive, Primitive] = {
    plain: _vector_form(plain, plain.name)
    for plain in (getattr(functions, name) for name in _ELEMENTARY.split())
}
# For a result that is rounded, where an ulp can be a whole step: `floor(log2(8))`.
NEVER_IN_LANES: dict[Primitive, Primitive] = {plain: _scalar_form(plain) for plain in IN_LANES}
