"""A `Function` as Numba sees it: a constant that can be called, and that has derivatives."""

import inspect
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import errors, typing
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, box, lower_getattr_generic, models, register_model, unbox
from numba.np.numpy_support import as_dtype

from s2sgrad.api.freezing import Purpose
from s2sgrad.core.errors import S2SGradError, UnsupportedError
from s2sgrad.core.trees import leaves, with_leaves
from s2sgrad.deploy.from_njit import adapter
from s2sgrad.deploy.links import Entry, Link
from s2sgrad.runtime.frozen import Frozen
from s2sgrad.signature.specs import SMALL_AXIS, specs_in

_NJIT = Purpose("@njit code", is_native=True, has_real_examples=False)
_ANY_SIZE = 2 * SMALL_AXIS
_DERIVATIVES = ("grad", "value_and_grad", "jvp", "vjp", "hvp", "jacobian", "hessian")


class FunctionType(types.Callable, types.Dummy):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        bound = [id(each) for each in function._bound.values()]
        super().__init__(f"s2sgrad.Function({id(function._dispatcher)}, {bound})")
        self.function = function
        self._links: dict[tuple[Any, ...], Link] = {}

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        kinds, keywords = (*args, *dict(kws).values()), tuple(dict(kws))
        names = (*(f"_{k}" for k in range(len(args))), *keywords)
        link = self._links.get((kinds, names))
        try:
            with self.function._locating():
                if link is None or not link.is_current():
                    link = self._links[kinds, names] = self._link(kinds, keywords)
        except (S2SGradError, TypeError, ValueError) as error:
            raise errors.TypingError(f"in {self.function.__name__}: {error}") from error
        parameters = [inspect.Parameter(x, inspect.Parameter.POSITIONAL_OR_KEYWORD) for x in names]
        return typing.signature(link.first.compiled.signature.return_type, *kinds).replace(
            pysig=inspect.Signature(parameters)
        )

    def _link(self, kinds: tuple[Any, ...], keywords: tuple[str, ...]) -> Link:
        function, count = self.function, len(kinds) - len(keywords)
        examples = list(map(_example, kinds))
        args, named = tuple(examples[:count]), dict(zip(keywords, examples[count:], strict=True))
        frozen = function._frozen(args, named, _NJIT)
        keys = [*range(count), *map(function._derivation.parameters.place, keywords)]

        def live(*boxed: Any) -> Any:
            # Numba boxes a float32 as Python's float, and any integer as Python's int.
            pairs = zip(leaves(examples), leaves(boxed), strict=True)
            typed = (type(like)(x) if isinstance(like, np.generic) else x for like, x in pairs)
            given = with_leaves(boxed, typed)
            return function(*given[:count], **dict(zip(keywords, given[count:], strict=True)))

        def build(frozen: Frozen) -> Entry:
            _refuse_invented_constants(frozen, dict(zip(keys, kinds, strict=True)))
            return adapter(frozen, keys, kinds, live)

        link = Link(frozen, lambda: function._bind(args, named), build)
        cpu_target.target_context.insert_func_defn([(partial(_call, link), link, kinds)])
        return link

    def get_call_signatures(self) -> Any:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self._links[signature.args, tuple(signature.pysig.parameters)]


def _call(link: Link, context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    is_current = link.check(context, builder, on_any_thread=True)
    with builder.if_then(builder.not_(is_current), likely=False):
        context.call_conv.return_exc(builder)
    status, value = link.call(context, builder, operands)
    # A `try` in the caller could not clear an exception that Python holds.
    with builder.if_then(status.is_python_exc, likely=False):
        context.call_conv.return_exc(builder)
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.return_status_propagate(builder, status)
    return value


def _example(kind: Any) -> Any:
    match kind:
        case types.Literal() if not isinstance(kind, types.BaseTuple):
            return kind.literal_value
        case types.Array():
            return np.broadcast_to(np.ones((), as_dtype(kind.dtype)), [_ANY_SIZE] * kind.ndim)
        case types.Number() | types.Boolean():
            number = as_dtype(kind).type(1)
            is_pythons = kind in (types.float64, types.int64, types.boolean, types.complex128)
            return number.item() if is_pythons else number
        case types.BaseNamedTuple():
            return kind.instance_class(*map(_example, kind))
        case types.BaseTuple():
            return tuple(map(_example, kind))
        case types.NoneType():
            return None
        case types.Omitted():
            return kind.value
        case types.Dispatcher():
            return kind.dispatcher
        case FunctionType():
            return kind.function
    raise UnsupportedError(
        f"@njit code cannot pass it a value of type {kind}",
        "Pass numbers, arrays, functions and literal strings, or tuples or named tuples of them.",
    )


def _is_literal(kind: Any) -> bool:
    is_tuple = isinstance(kind, types.BaseTuple)
    return all(map(_is_literal, kind)) if is_tuple else isinstance(kind, types.Literal)


def _refuse_invented_constants(frozen: Frozen, kinds: dict[Any, Any]) -> None:
    """Refuses code that has compiled in a value or a size that `_example` made up."""
    exact, labels = frozen.program.captures.exact, frozen.labels()
    for key, kind in kinds.items():
        for spec in () if _is_literal(kind) else specs_in(frozen.arguments[key]):
            if spec.source in exact:
                what = "value" if None in exact[spec.source] else "size"
                raise UnsupportedError(
                    f"the {what} of {labels[spec.source]} has to be known when compiling, and "
                    "Numba knows only its type",
                    "Pass a literal integer, a tuple in place of an array, or close over it.",
                )


register_model(FunctionType)(models.OpaqueModel)


@lower_constant(FunctionType)
def _constant(context: Any, builder: Any, kind: FunctionType, function: Any) -> Any:
    return context.get_dummy_value()


@unbox(FunctionType)
def _unbox(kind: FunctionType, function: Any, converter: Any) -> Any:
    return NativeValue(converter.context.get_dummy_value())


@box(FunctionType)
def _box(kind: FunctionType, value: Any, converter: Any) -> Any:
    function = converter.context.add_dynamic_addr(converter.builder, id(kind.function), "s2sgrad")
    converter.pyapi.incref(function)
    return function


@infer_getattr
class _Derivatives(AttributeTemplate):  # type: ignore[misc]
    key = FunctionType

    def generic_resolve(self, kind: FunctionType, name: str) -> Any:
        return FunctionType(getattr(kind.function, name)) if name in _DERIVATIVES else None


@lower_getattr_generic(FunctionType)
def _derivative(context: Any, builder: Any, kind: FunctionType, value: Any, name: str) -> Any:
    return context.get_dummy_value()


# This module may be imported in the middle of a compilation, which has already read the registries.
cpu_target.typing_context.refresh()
cpu_target.target_context.refresh()
