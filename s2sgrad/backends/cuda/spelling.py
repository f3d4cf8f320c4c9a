"""How a kernel spells each operation.

Its variables are float32, float64, int64, booleans and pointers, so that no rule of promotion
applies. A narrower integer is kept widened, and a uint64 as the int64 with the same bits.
"""

import math

from s2sgrad.backends.source.expressions import Expression
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, Const, DType, Op, Value, const
from s2sgrad.ir.primitive import Primitive
from s2sgrad.primitives import arithmetic, checks, device, logic
from s2sgrad.primitives import functions as fn
from s2sgrad.primitives.special import bessel, errors, gammas, logarithms
from s2sgrad.primitives.spelling import slots

# The functions that libdevice has under the primitive's own name, and then the others.
_SAME_NAMES = (
    *(fn.cbrt, fn.ceil, fn.copysign, fn.cos, fn.cosh, fn.exp, fn.exp2, fn.expm1, fn.floor, fn.fmod),
    *(fn.hypot, fn.log, fn.log10, fn.log1p, fn.log2, fn.nextafter, fn.rint, fn.sin, fn.sinh),
    *(fn.sqrt, fn.tan, fn.tanh, fn.trunc, bessel.j0, bessel.j1, bessel.y0, bessel.y1),
    *(errors.erf, errors.erfc, errors.erfcinv, errors.erfcx, errors.erfinv),
)
_LIBDEVICE: dict[Primitive, str] = {each: each.name for each in _SAME_NAMES}
_LIBDEVICE |= {fn.arccos: "acos", fn.arcsin: "asin", fn.arctan: "atan", fn.arctan2: "atan2"}
_LIBDEVICE |= {fn.arccosh: "acosh", fn.arcsinh: "asinh", fn.arctanh: "atanh"}
_LIBDEVICE |= {fn.absolute: "fabs", fn.power: "pow", gammas.gamma: "tgamma"}
_LIBDEVICE |= {gammas.gammaln: "lgamma", errors.ndtr: "normcdf", errors.ndtri: "normcdfinv"}

# `support.cuda.functions` defines these.
_OWN: set[Primitive] = {gammas.betaln, gammas.polygamma, gammas.psi, errors.log_ndtr}
_OWN |= {logarithms.lambert_w, checks.power_fits, checks.product_fits}

_AS_IN_PYTHON: set[Primitive] = {logic.logical_and, logic.logical_or, logic.logical_not}
_AS_IN_PYTHON |= {logic.select, checks.in_bounds, checks.wrap, arithmetic.divide}
# Python's operator serves for these on floats, and on an int64, which they never overflow.
_PLAIN = (arithmetic.add, arithmetic.subtract, arithmetic.multiply, arithmetic.negative)
_WRAPPING: dict[Primitive, str] = {
    **dict.fromkeys([arithmetic.add, arithmetic.wrapping_add], "+"),
    **dict.fromkeys([arithmetic.subtract, arithmetic.wrapping_subtract], "-"),
    **dict.fromkeys([arithmetic.multiply, arithmetic.wrapping_multiply], "*"),
    logic.left_shift: "<<",
}
# The result of these depends on whether the top bit is a sign.
_SIGNED: dict[Primitive, str] = {
    arithmetic.floor_divide: "{0} // {1}",
    arithmetic.remainder: "{0} % {1}",
    logic.right_shift: "{0} >> {1}",
}
_ON_INTEGERS = _SIGNED | {
    logic.bitwise_and: "{0} & {1}",
    logic.bitwise_or: "{0} | {1}",
    logic.bitwise_xor: "{0} ^ {1}",
    logic.invert: "~{0}",
}


def pointee(dtype: DType) -> str:
    return {"bool": "uint8", "uint64": "int64"}.get(dtype.name, dtype.name)


def type_name(value: Value) -> str:
    return f"{pointee(value.dtype)}*" if value.rank else value.dtype.name


def literal(constant: Const) -> Expression:
    number, dtype = constant.number, constant.dtype
    if dtype.kind != "f":
        return Expression(repr(number if dtype == BOOL else const(dtype.type(number)).number))
    text = "nan" if math.isnan(number) else repr(number)
    return Expression(text if dtype == FLOAT else f"float32({text})")


def template(op: Op) -> str:
    primitive, operands = op.primitive, op.operands
    if isinstance(primitive, device.Instruction):
        return _instruction(op)
    dtype, arguments = operands[0].dtype, ", ".join(slots(range(len(operands))))
    if primitive in _AS_IN_PYTHON or (primitive in _PLAIN and dtype.kind == "f"):
        return primitive.spell(op, "numpy")
    if primitive is arithmetic.convert:
        return _converted("{0}", dtype, op.result.dtype)
    if isinstance(primitive, logic.Order | logic.Equality):
        operand = "int64({})" if dtype == BOOL else "uint64({})" if dtype.name == "uint64" else "{}"
        return primitive.spell(op, "numpy").format(*map(operand.format, slots(range(2))))
    if primitive in (device.quotient, device.modulo):
        return f"int64({primitive.spell(op, 'numpy').format('uint64({0})', 'uint64({1})')})"
    if primitive is arithmetic.unfused_add:
        return f"libdevice.{'d' if dtype == FLOAT else 'f'}add_rn({arguments})"
    if primitive in _OWN:
        return f"{primitive.name}_in_kernel({arguments})"
    if dtype.kind in "iu" and (source := _on_integers(primitive, dtype)) is not None:
        return source
    if primitive in _LIBDEVICE and dtype.kind == "f":
        return f"libdevice.{_LIBDEVICE[primitive]}{'' if dtype == FLOAT else 'f'}({arguments})"
    raise UnsupportedError(
        f"{primitive.name} of {dtype.name} is not supported in a CUDA kernel",
        'Compute it beforehand and pass it in, or use target="cpu".',
        op.origin.location,
    )


def _instruction(op: Op) -> str:
    primitive = op.primitive
    if primitive is device.block_total:
        shared = f"cuda.shared.array(MOST_WARPS, {op.operands[0].dtype.name})"
        return f"block_total({{0}}, {op['kind'].upper()}, {shared})"
    if primitive is device.barrier:
        return "cuda.syncthreads()"
    if primitive not in (device.peek, device.poke, device.atomic_add, device.warp_add):
        return primitive.spell(op, "cuda")
    dtype = op.operands[0].dtype
    stored = pointee(dtype)
    is_plain = stored in ("float32", "float64", "int64")
    if primitive is device.peek:
        loaded = "{0}[{1}]" if is_plain else "int64({0}[{1}])"
        return f"{loaded} != 0" if dtype == BOOL else loaded
    value = "{2}" if is_plain else "uint8(int64({2}))" if dtype == BOOL else f"{stored}({{2}})"
    if primitive is not device.poke:
        return f"{primitive.name}({{0}}, {{1}}, {value})"
    return f"{{0}}[{{1}}] {'+=' if op['adds'] else '='} {value}"


def _wrapped(source: str, dtype: DType) -> str:
    return f"int64({source})" if dtype.itemsize == 8 else f"int64({dtype.name}({source}))"


def _converted(source: str, old: DType, new: DType) -> str:
    if new == BOOL:
        return f"{source} != {literal(const(0, old))}"
    if new.kind == "f":
        exact = {"bool": f"int64({source})", "uint64": f"uint64({source})"}.get(old.name, source)
        return f"{new.name}({exact})"
    if old.kind in "bf":
        source = f"uint64({source})" if new.name == "uint64" and old != BOOL else f"int64({source})"
    return source if new == INT else _wrapped(source, new)


def _on_integers(primitive: Primitive, dtype: DType) -> str | None:
    """Signed overflow is undefined in a kernel, so what may wrap is done on unsigned integers."""
    if dtype == INT and primitive in _PLAIN:
        return f"{{0}} {_WRAPPING[primitive]} {{1}}" if primitive in _WRAPPING else "-{0}"
    if primitive in _WRAPPING:
        return _wrapped(f"uint64({{0}}) {_WRAPPING[primitive]} uint64({{1}})", dtype)
    if primitive in (arithmetic.negative, fn.absolute):
        negated = _wrapped("uint64(0) - uint64({0})", dtype)
        is_kept = "True" if dtype.kind == "u" else "{0} >= 0"
        return f"{{0}} if {is_kept} else {negated}" if primitive is fn.absolute else negated
    if primitive is fn.power:
        return _wrapped("wrapping_power_in_kernel({0}, {1})", dtype)
    if dtype.name == "uint64" and primitive in _SIGNED:
        return _wrapped(_SIGNED[primitive].format("uint64({0})", "uint64({1})"), dtype)
    source = _ON_INTEGERS.get(primitive)
    return source if source is None or dtype.itemsize == 8 else _wrapped(source, dtype)
