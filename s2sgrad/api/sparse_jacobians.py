"""`jacobian` and `hessian` with `sparse=True`.

They are made while translating, as a derivative inside other code is, since the compiled code asks
Python for the pattern.
"""

from dataclasses import replace
from itertools import islice
from typing import Any

from s2sgrad.api.assembly import Assembly
from s2sgrad.api.derivation import Derivation, Plain, inner_program
from s2sgrad.api.jacobians import Jacobian, has_complex, result_dtype
from s2sgrad.api.parameters import Arguments
from s2sgrad.api.reverse_mode import Grad
from s2sgrad.autodiff.directions import by_colours, entries
from s2sgrad.autodiff.fragments import fragment
from s2sgrad.autodiff.reverse import Reverse
from s2sgrad.autodiff.sparsity.patterns import POSITION, Detector
from s2sgrad.core.errors import ResultError
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.options import Options, Wrt
from s2sgrad.core.records import Packed, Sparse
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.calling.inner_derivatives import Tracer
from s2sgrad.frontend.python_calls.callbacks import Expected, ask
from s2sgrad.frontend.rules.isolation import repeatable
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import INT, ZERO, Function, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.arithmetic import stop_gradient
from s2sgrad.primitives.creation import element_count, full, zeros_like
from s2sgrad.signature.call import Call
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Program


class SparseJacobian(Jacobian):
    suffix = "sparse_jacobian"
    keeps_calls = False

    def translate(self, specs: Arguments, settings: Settings) -> Program:
        caller = Plain(_Caller(self, settings.options))
        options = settings.options.changed(
            outputs=(), static=self.own_keys(settings.options.static)
        )
        return caller.translate(specs, replace(settings, options=options))

    def build(self, specs: Arguments, settings: Settings) -> Program:
        if settings.tracer is None:
            return settings.primal or self.translate(specs, settings)
        inner = inner_program(self, specs, settings)
        assembly = Assembly(self, specs, inner)
        trees = assembly.wrt()
        result = assembly.differentiable_result(may_be_empty=False)
        if has_complex(trees) or has_complex(inner.result):
            raise ResultError(
                "a sparse Jacobian must be real. Split into real and imaginary parts."
            )
        blocks = _Blocks(assembly, settings, self.mode)
        return assembly.finish(
            _mapped(lambda y: _mapped(lambda x: blocks.block(y, x), trees, Value), result, Output)
        )


class SparseHessian(SparseJacobian):
    suffix = "sparse_hessian"

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        super().__init__(inner, wrt, "forward")
        self.inner = Grad(inner, wrt)


def _mapped(function: Any, tree: Any, kind: type) -> Any:
    """Maps the leaves of that kind, and gives None for others. A long list is one array."""
    tree = tree.values if isinstance(tree, Packed) else tree
    if (items := children(tree)) is None or isinstance(tree, Sparse):
        return function(tree) if isinstance(tree, kind) else None
    return assemble(tree, items, [_mapped(function, each, kind) for each in items.values()])


class _Caller(Wrapper):
    def __init__(self, transform: SparseJacobian, options: Options) -> None:
        self.transform, self.options = transform, options
        self.__name__, self.__signature__ = transform.name, transform.parameters.signature

    def _translate(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        specs = self.transform.prepare(dict(enumerate(args)) | kwargs, tracer)
        return tracer.apply(
            specs,
            lambda settings: self.transform.program(specs, replace(settings, options=self.options)),
        )


class _Blocks:
    def __init__(self, assembly: Assembly, settings: Settings, mode: str) -> None:
        self.assembly, self.b, self.settings, self.mode = assembly, assembly.b, settings, mode
        self.outputs = inline(self.b, assembly.inner.function, assembly.arguments)
        self.function = repeatable(assembly.inner.function, "a function with a sparse Jacobian")
        self.active = assembly.active()

    def block(self, output: Output, x: Value) -> Sparse | None:
        from scipy.sparse import csr_array

        if self.assembly.is_unknown(x):
            return None
        y, column = self.outputs[output.position], self.assembly.position(x)
        shape = element_count(y), element_count(x)
        if y.is_float and column in self.active:
            parts = self.compressed(output.position, column)
        else:
            kinds = (result_dtype(y, x), ZERO), (POSITION, ZERO), (POSITION, shape[0] + 1)
            parts = [self.b.emit(full, const(0, dtype), size) for dtype, size in kinds]
        sizes = tuple(self.assembly.output(each, weak=True) for each in shape)
        return Sparse(csr_array, "csr", sizes, *map(self.assembly.output, parts))  # type: ignore[arg-type]

    def compressed(self, row: int, column: int) -> list[Value]:
        """Returns the `data`, `indices` and `indptr` of one block."""
        b, arguments, whole = self.b, self.assembly.arguments, self.function
        y, x = self.outputs[row], arguments[column]
        is_reverse = self.mode == "reverse" or (self.mode == "auto" and not y.rank)

        def result(b: Builder, *values: Value) -> list[Value]:
            return [inline(b, whole, values)[row]]

        def pulled_back(b: Builder, *values: Value) -> list[Value]:
            reverse = Reverse(whole, [column], [row], None)
            return reverse.together(b, values[:-1], values[-1:])[1]

        position = column
        if is_reverse:
            arguments, position = [*arguments, zeros_like(b, y)], len(arguments)
        likes = [Value(each.dtype, each.shape, each.name) for each in arguments]
        function = fragment(whole.name, likes, pulled_back if is_reverse else result)
        colours, count, indices, indptr, places = self.pattern(
            function, arguments, position, is_reverse
        )
        like = Value(result_dtype(y, x), (x if is_reverse else y).shape)
        table = by_colours(b, function, arguments, position, colours, count, like)
        return [entries(table, places), indices, indptr]

    def pattern(
        self, function: Function, arguments: list[Value], position: int, transposed: bool
    ) -> list[Value]:
        settings = self.settings
        assert settings.tracer is not None
        detector = Detector(
            function,
            position,
            settings.compile,
            uses_zeros=not settings.order,
            transposed=transposed,
        )
        pairs = list(zip(arguments, detector.reads, strict=True))
        kinds = [(is_read, each.rank) for each, is_read in pairs]
        passed = [
            self.b.emit(stop_gradient, part) if part.is_float else part
            for each, is_read in pairs
            for part in ([each] if is_read else each.shape)
        ]

        def routine(_: Call, *values: Any) -> list[Any]:
            rest = iter(values)
            given = [next(rest) if is_read else list(islice(rest, rank)) for is_read, rank in kinds]
            found = detector.pattern(given)
            return [found.colours, found.count, found.indices, found.indptr, found.places]

        colours = POSITION, [element_count(arguments[position])]
        expected: list[Expected] = [colours, (INT, []), *[(POSITION, [None])] * 3]
        return ask(settings.tracer.cx, self.b, routine, "a sparse Jacobian", passed, expected)
