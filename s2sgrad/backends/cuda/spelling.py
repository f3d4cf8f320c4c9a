"""How a kernel spells each operation.

Its variables are float32, float64, int64, booleans and pointers, so that no rule of promotion
applies. A narrower integer is kept widened, and a uint64 as the int64 with the same bits.
"""

import math

from s2sgrad.backends.source.expressions import Expression
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, Const, DType, Op, Value, const
from s2sgrad.primitives import device
from s2sgrad.primitives.spelling import slots

_SAME_NAMES = """cbrt ceil copysign cos cosh erf erfc erfcinv erfcx erfinv exp exp2 expm1 floor fmod
hypot j0 j1 log log10 log1p log2 nextafter rint sin sinh sqrt tan tanh trunc y0 y1"""
_LIBDEVICE = {name: name for name in _SAME_NAMES.split()}
_LIBDEVICE |= {f"arc{name}": f"a{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")}
_LIBDEVICE |= {"absolute": "fabs", "arctan2": "atan2", "power": "pow"}
_LIBDEVICE |= {"gammaln": "lgamma", "ndtr": "normcdf", "ndtri": "normcdfinv", "gamma": "tgamma"}

# Defined in `support.cuda.functions`.
_OWN = ("betaln", "lambert_w", "log_ndtr", "polygamma", "psi", "power_fits", "product_fits")

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_AS_ON_CPU = ("logical_and", "logical_or", "logical_not", "select", "in_bounds", "wrap", "divide")
_WRAPPING = {"add": "+", "subtract": "-", "multiply": "*", "left_shift": "<<"}
_ON_INTEGERS = {
    "floor_divide": "{0} // {1}",
    "remainder": "{0} % {1}",
    "right_shift": "{0} >> {1}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "invert": "~{0}",
}


def pointee(dtype: DType) -> str:
    return {"bool": "uint8", "uint64": "int64"}.get(dtype.name, dtype.name)


def type_name(value: Value) -> str:
    return f"{pointee(value.dtype)}*" if value.rank else value.dtype.name


def literal(constant: Const) -> Expression:
    number, dtype = constant.number, constant.dtype
    if dtype.kind != "f":
        return Expression(
            repr(number if dtype == BOOL else const(constant.dtype.type(number)).number)
        )
    text = "nan" if math.isnan(number) else repr(number)
    return Expression(text if dtype == FLOAT else f"float32({text})")


def template(op: Op) -> str:
    name, operands = op.primitive.name, op.operands
    if isinstance(op.primitive, device.Instruction):
        return _instruction(op)
    dtype, arguments = operands[0].dtype, ", ".join(slots(range(len(operands))))
    if name in _AS_ON_CPU:
        return op.primitive.spell(op, "numpy")
    if name == "convert":
        return _converted("{0}", dtype, op.result.dtype)
    if name in _COMPARISONS:
        operand = "int64({})" if dtype == BOOL else "uint64({})" if dtype.name == "uint64" else "{}"
        return op.primitive.spell(op, "numpy").format(*map(operand.format, slots(range(2))))
    if op.primitive in (device.quotient, device.modulo):
        return f"int64({op.primitive.spell(op, 'numpy').format('uint64({0})', 'uint64({1})')})"
    if name == "unfused_add":
        return f"libdevice.{'d' if dtype == FLOAT else 'f'}add_rn({arguments})"
    if name in _OWN:
        return f"{name}_in_kernel({arguments})"
    if dtype.kind in "iu" and (source := _on_integers(name, dtype)) is not None:
        return source
    if name in (*_WRAPPING, "negative") and dtype.kind == "f":
        return op.primitive.spell(op, "numpy")
    if name in _LIBDEVICE and dtype.kind == "f":
        return f"libdevice.{_LIBDEVICE[name]}{'f' * (dtype != FLOAT)}({arguments})"
    raise UnsupportedError(
        f"{name} of {dtype.name} is not supported in a CUDA kernel",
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


def _on_integers(name: str, dtype: DType) -> str | None:
    """Signed overflow is undefined in a kernel, so what may wrap is done on unsigned integers."""
    plain = name.removeprefix("wrapping_")
    if dtype == INT and name in ("add", "subtract", "multiply", "negative"):
        return "-{0}" if name == "negative" else f"{{0}} {_WRAPPING[name]} {{1}}"
    if plain in _WRAPPING:
        return _wrapped(f"uint64({{0}}) {_WRAPPING[plain]} uint64({{1}})", dtype)
    if name in ("negative", "absolute"):
        negated = _wrapped("uint64(0) - uint64({0})", dtype)
        is_kept = "True" if dtype.kind == "u" else "{0} >= 0"
        return negated if name == "negative" else f"{{0}} if {is_kept} else {negated}"
    if name == "power":
        return _wrapped("wrapping_power_in_kernel({0}, {1})", dtype)
    if name not in _ON_INTEGERS:
        return None
    if dtype.name == "uint64" and name in ("floor_divide", "remainder", "right_shift"):
        return _wrapped(_ON_INTEGERS[name].format("uint64({0})", "uint64({1})"), dtype)
    return _ON_INTEGERS[name] if dtype.itemsize == 8 else _wrapped(_ON_INTEGERS[name], dtype)
