"""Fourier transforms along one axis. A complex array has a last axis of its two parts."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value, const
from s2sgrad.ir.primitive import Cotangents, Primitive, Signature, Tangents
from s2sgrad.primitives.spelling import dtype_name

# A name and its transpose. `backends.numpy_support.fourier` defines each.
_PAIRS = [("fft", "backward_fft"), ("rfft", "transposed_rfft")]
_PAIRS += [(f"{name}2", f"{name}3") for name in ("dct", "dst")]
_PAIRS += [(name, name) for name in ("dct1", "dct4", "dst1", "dst4")]
_TRANSPOSES = dict(_PAIRS) | {second: first for first, second in _PAIRS}


class Fourier(Primitive):
    """fourier(x, length; kind, axis). The result has `length` along `axis`."""

    cost = 50.0

    def infer(self, op: Op) -> Signature:
        x, length = op.operands
        shape = list(x.shape[:-1] if op["kind"] == "transposed_rfft" else x.shape)
        shape[op["axis"]] = length
        return x.dtype, [*shape, const(2)] if op["kind"] == "rfft" else shape

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return self(tangents[0], op.operands[1], **op.attributes)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        x, axis = op.operands[0], op["axis"]
        out.add(x, self(cotangent, x.shape[axis], kind=_TRANSPOSES[op["kind"]], axis=axis))

    def spell(self, op: Op, target: str) -> str:
        kind, axis, rank = op["kind"], op["axis"], op.result.rank
        if target != "cpu":
            return f"fourier({kind!r}, {{0}}, {{1}}, {axis})"
        sizes = ["{1}" if k == axis else f"{{0}}.shape[{k}]" for k in range(rank)]
        sizes[-1] = "2" if kind == "rfft" else sizes[-1]
        blank = f"np.empty(({', '.join(sizes)},), {dtype_name(op.result.dtype)})"
        return f"fourier({kind!r}, {{0}}, {blank}, {axis})"


fourier = Fourier("fourier")
