"""Products with a matrix that is compressed by rows. Dense operands are vectors or matrices.

After the two factors come `indices`, `indptr` and the length of the result.
"""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.primitive import Cotangents, Signature
from s2sgrad.primitives.bilinear import Bilinear


class Product(Bilinear):
    """sparse_product(data, x, ...; transposed) is `A @ x` or `A.T @ x`."""

    def scaling(self) -> Bilinear:
        return scale_product

    def infer(self, op: Op) -> Signature:
        x = op.operands[1]
        return x.dtype, [op.operands[-1], *x.shape[1:]]

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        data, x, *pattern, _ = op.operands
        if out.is_linear(x):
            other = not op["transposed"]
            out.add(x, scale_product(data, cotangent, *pattern, x.shape[0], transposed=other))
        else:
            pair = (x, cotangent) if op["transposed"] else (cotangent, x)
            out.add(data, scale_sampled_product(*pair, *pattern, data.shape[0]))


class SampledProduct(Bilinear):
    """sampled_product(u, v, ...) has `dot(u[i], v[j])` for each stored element `(i, j)`."""

    def scaling(self) -> Bilinear:
        return scale_sampled_product

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[-1:]

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        u, v, *pattern, _ = op.operands
        flip = out.is_linear(v)
        linear, other = (v, u) if flip else (u, v)
        out.add(linear, scale_product(cotangent, other, *pattern, linear.shape[0], transposed=flip))


product = Product("sparse_product", guarded=False)
scale_product = Product("sparse_product", guarded=True)
sampled_product = SampledProduct("sampled_product", guarded=False)
scale_sampled_product = SampledProduct("sampled_product", guarded=True)
