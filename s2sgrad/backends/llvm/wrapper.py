"""The function that Python calls. It checks its arguments itself, in a few nanoseconds each."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from s2sgrad.backends.interface import Interface, Parameter
from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.arrays import Arrays
from s2sgrad.backends.llvm.boxing import Boxing
from s2sgrad.backends.llvm.failures import raise_in_python
from s2sgrad.backends.llvm.finite import all_finite, all_finite_in_parallel
from s2sgrad.backends.llvm.frames import Frame
from s2sgrad.backends.llvm.terms import Array, Native, Static, Term
from s2sgrad.backends.llvm.utilities import BIT, INT64, POINTER
from s2sgrad.ir.nodes import Type

NAME = "entry"


def numba_type(kind: Type) -> Any:
    scalar, rank = from_dtype(kind.dtype), len(kind.sizes)
    return types.Array(scalar, rank, "C") if rank else scalar


def define_wrapper(context: Any, module: Any, callee: Any, interface: Interface) -> None:
    """`callee` is Numba's description of the kernel."""
    frame = Frame(context, module, [POINTER.as_pointer()])
    _Wrapper(frame, interface).run(callee)
    prototype = ir.FunctionType(POINTER, [POINTER, POINTER.as_pointer(), INT64])
    function = ir.Function(module, prototype, NAME)
    builder = ir.IRBuilder(function.append_basic_block())
    _, boxes, count = function.args
    result = cgutils.alloca_once(builder, POINTER)
    expected = len(interface.parameters) + len(interface.into)
    with builder.if_then(builder.icmp_signed("!=", count, INT64(expected))):
        builder.ret(_singleton(context.get_python_api(builder), "NotImplemented"))
    frame.call(builder, result, frame.function.args[1].type(None), [boxes])
    builder.ret(builder.load(result))


def _singleton(python: Any, name: str) -> Any:
    box = symbols.python_object(python.builder, "builtins", name)
    python.incref(box)
    return box


class _Wrapper:
    def __init__(self, frame: Frame, interface: Interface) -> None:
        self.frame, self.interface, self.bridge = frame, interface, frame.bridge
        self.context, self.builder = self.bridge.context, self.bridge.builder
        self.boxing = Boxing(self.bridge)
        self.python = self.boxing.python
        self.declining = self.builder.append_basic_block()
        with self.builder.goto_block(self.declining):
            self.python.err_clear()
            self.frame.give([_singleton(self.python, "NotImplemented")])

    def run(self, callee: Any) -> None:
        builder, python, (array,) = self.builder, self.python, self.frame.parameters
        parameters = self.interface.parameters
        parameters += tuple(Parameter(self.interface.results[k], True) for k in self.interface.into)
        boxes = [builder.load(builder.gep(array, [INT64(k)])) for k in range(len(parameters))]
        terms, count = list(map(self.argument, boxes, parameters)), len(self.interface.parameters)
        if any(isinstance(each, Native) for each in terms):
            self.insist(cgutils.is_null(builder, python.err_occurred()))
        function = self.context.declare_function(builder.module, callee)
        arguments = list(map(self.bridge.packed, terms[:count]))
        thread = python.save_thread()
        status, value = self.context.call_conv.call_function(
            builder, function, callee.restype, callee.argtypes, arguments
        )
        python.restore_thread(thread)
        with builder.if_then(builder.not_(status.is_ok), likely=False):
            raise_in_python(self.context, builder, status)
            self.frame.give([POINTER(None)])
        returned = self.bridge.unpacked(value, callee.restype, owned=True)
        results = returned if isinstance(returned, tuple) else (returned,)
        if isinstance(returned, Static) and self.interface.results:
            builder.unreachable()  # It raises on every path.
        else:
            self.finish(() if isinstance(returned, Static) else results, terms, boxes)

    def insist(self, condition: Any) -> None:
        following = self.builder.append_basic_block()
        self.builder.cbranch(condition, following, self.declining)
        self.builder.position_at_end(following)

    def argument(self, box: Any, parameter: Parameter) -> Term:
        builder, kind, limit = self.builder, numba_type(parameter.type), parameter.limit
        term: Array | Native
        if isinstance(kind, types.Array):
            self.insist(self.boxing.is_instance(box, "numpy", "ndarray"))
            self.insist(self.boxing.has_layout(box, kind, writable=parameter.is_written))
            term, amount = self.boxing.array(box, kind), INT64(1)
            for size, known in zip(term.shape, parameter.type.sizes, strict=True):
                relation, bound = (">=", parameter.least_size) if known is None else ("==", known)
                self.insist(builder.icmp_signed(relation, size, INT64(bound)))
                amount = builder.mul(amount, size)
        else:
            term = self.boxing.number(box, kind)
            amount = term.value
        if limit is not None:
            self.insist(builder.icmp_signed("<", amount, INT64(limit)))
        return term

    def finish(self, results: Sequence[Term], arguments: list[Term], boxes: list[Any]) -> None:
        builder, kinds = self.builder, self.interface.results
        terms = [
            Native(self.bridge.cast(term, from_dtype(kind.dtype)), from_dtype(kind.dtype))
            if isinstance(term, Native)
            else term
            for term, kind in zip(results, kinds, strict=True)
        ]
        for term in terms if self.interface.checks_finite else ():
            with builder.if_then(self.is_suspect(term), likely=False):
                self.frame.give([_singleton(self.python, "Ellipsis")])
        count = len(self.interface.parameters)
        given = list(zip(arguments, boxes, strict=True))
        written = [given[k] for k in range(count) if self.interface.parameters[k].is_written]
        buffers = dict(zip(self.interface.into, given[count:], strict=True))
        self.fill([(buffer, terms[k]) for k, (buffer, _) in buffers.items()])
        for _, box in buffers.values():
            self.python.incref(box)
        items = [
            buffers[k][1] if k in buffers else self.boxed(x, written) for k, x in enumerate(terms)
        ]
        self.frame.give([self.boxing.tuple_of(items)])

    def fill(self, pairs: list[tuple[Any, Any]]) -> None:
        """Copy each result to its buffer, unless any of them has another shape."""
        for buffer, result in pairs:
            for sizes in zip(buffer.shape, result.shape, strict=True):
                self.insist(self.builder.icmp_signed("==", *sizes))
        for buffer, result in pairs:
            Arrays(self.bridge).copy_into(buffer, result)

    def boxed(self, term: Term, written: list[tuple[Any, Any]]) -> Any:
        """A result as a Python object. An argument that was written in place keeps its own."""
        builder, found = self.builder, POINTER(None)
        for argument, box in written:
            if isinstance(term, Array) and term.type == argument.type:
                is_same = BIT(True)
                for pair in zip(term.fields, argument.fields, strict=True):
                    is_same = builder.and_(is_same, builder.icmp_unsigned("==", *pair))
                found = builder.select(is_same, box, found)
        result = cgutils.alloca_once_value(builder, found)
        self.python.incref(found)
        with builder.if_then(cgutils.is_null(builder, found)):
            builder.store(self.boxing.boxed(term), result)
        return builder.load(result)

    def is_suspect(self, term: Term) -> Any:
        """Whether a result holds NaN or inf."""
        builder = self.builder
        assert isinstance(term, Array | Native)
        if not isinstance(term.dtype if isinstance(term, Array) else term.type, types.Float):
            return BIT(False)
        if isinstance(term, Native):
            gap = builder.fsub(term.value, term.value)
            return builder.fcmp_unordered("uno", gap, gap)
        flat, threads = Arrays(self.bridge).attribute(term, "flat"), self.interface.threads
        if threads > 1:
            test = self.bridge.call(all_finite_in_parallel, [flat, self.bridge.constant(threads)])
        else:
            test = self.bridge.call(all_finite, [flat])
        return builder.not_(self.bridge.packed(test))
