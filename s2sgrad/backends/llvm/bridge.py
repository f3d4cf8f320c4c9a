"""Hands terms to Numba, which types a call and generates its code, and takes the result back."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, errors, typing
from numba.np.arrayobj import populate_array

from s2sgrad.backends.llvm.owners import Owners
from s2sgrad.backends.llvm.terms import Array, Native, OutsideSubset, Static, Term
from s2sgrad.backends.llvm.utilities import INT64, POINTER

# The recursive kernels that are being compiled, by function and types: a descriptor and a library.
UNFINISHED: dict[tuple[Any, tuple[Any, ...]], tuple[Any, Any]] = {}


class Bridge:
    def __init__(self, context: Any, builder: Any, owners: Owners) -> None:
        self.context, self.builder, self.owners = context, builder, owners
        self._typing = context.typing_context
        self._implementations: dict[Any, tuple[Any, Any]] = {}

    def constant(self, obj: Any) -> Term:
        if isinstance(obj, tuple):
            return tuple(map(self.constant, obj))
        if not isinstance(obj, bool | int | float | np.generic):
            return Static(obj)
        kind = self._typing.resolve_value_type(obj)
        return Native(self.context.get_constant(kind, obj), kind, obj)

    def type_of(self, term: Term, literal: bool = False) -> Any:
        if isinstance(term, tuple):
            return types.BaseTuple.from_types([self.type_of(each) for each in term])
        if isinstance(term, Static):
            is_text = isinstance(term.object, str)
            return (types.literal if is_text else self._typing.resolve_value_type)(term.object)
        if literal and isinstance(term, Native) and type(term.literal) in (int, bool):
            return types.literal(term.literal)
        return term.type

    def packed(self, term: Term, *, owned: bool = False) -> Any:
        """The term as one LLVM value. `owned`: with references of its own."""
        context, builder, kind = self.context, self.builder, self.type_of(term)
        if isinstance(term, Native):
            return term.value
        if isinstance(term, tuple):
            return context.make_tuple(builder, kind, [self.packed(t, owned=owned) for t in term])
        if isinstance(term, Static):
            return context.get_constant_generic(builder, kind, term.object)
        size = INT64(context.get_abi_sizeof(term.data.type.pointee))
        strides = [builder.mul(step, size) for step in term.steps(builder)]
        reference = (self.owners.new_reference if owned else self.owners.reference)(term.owner)
        array = context.make_array(kind)(context, builder)
        populate_array(array, term.data, term.shape, strides, size, reference)
        return array._getvalue()

    def unpacked(self, value: Any, kind: Any, *, owned: bool) -> Term:
        builder = self.builder
        if isinstance(kind, types.BaseTuple):
            parts = zip(cgutils.unpack_tuple(builder, value, len(kind)), kind, strict=True)
            return tuple(self.unpacked(*part, owned=owned) for part in parts)
        if kind == types.none:
            return Static(None)
        if isinstance(kind, types.StringLiteral):
            return Static(kind.literal_value)
        if isinstance(kind, types.Number | types.Boolean):
            return Native(value, types.unliteral(kind))
        if not (isinstance(kind, types.Array) and kind.ndim):
            raise OutsideSubset(f"a value of type {kind}")
        model = self.context.data_model_manager[kind]
        data, shape, strides, reference = (
            model.get(builder, value, field) for field in ("data", "shape", "strides", "meminfo")
        )
        if owned:
            owner = self.owners.temporary()
            builder.store(builder.bitcast(reference, POINTER), self.owners.address(owner))
        else:
            owner = self.owners.borrow(reference)
        array = Array(data, tuple(cgutils.unpack_tuple(builder, shape)), kind.dtype, owner)
        if kind.layout == "C":
            return array
        size = INT64(self.context.get_abi_sizeof(data.type.pointee))
        steps = (builder.sdiv(each, size) for each in cgutils.unpack_tuple(builder, strides))
        return replace(array, strides=tuple(steps))

    def cast(self, term: Term, kind: Any) -> Any:
        if isinstance(kind, types.Literal):
            return self.context.get_constant_generic(self.builder, kind, kind.literal_value)
        own, value = self.type_of(term), self.packed(term)
        return value if own == kind else self.context.cast(self.builder, value, own, kind)

    def unified(self, terms: Sequence[Term]) -> Any:
        kind = self._typing.unify_types(*map(self.type_of, terms))
        if kind is None or not all(isinstance(each, Native | Array) for each in terms):
            raise OutsideSubset("values of different types meet")
        return kind

    def call(self, function: Any, arguments: Sequence[Term], **keywords: Term) -> Term:
        if keywords:
            arguments = _in_order(function, arguments, keywords)
        # A jitted function would be compiled once more for each literal.
        wants_literals = hasattr(function, "_defn") and function._prefer_literal
        kinds = tuple(self.type_of(each, wants_literals) for each in arguments)
        if (function, kinds) not in self._implementations:
            self._implementations[function, kinds] = self._resolve(function, kinds)
        signature, implementation = self._implementations[function, kinds]
        result = implementation(self.builder, self._passed(signature, arguments))
        return self.unpacked(result, signature.return_type, owned=True)

    def _resolve(self, function: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
        if unfinished := UNFINISHED.get((getattr(function, "py_func", None), kinds)):
            descriptor, library = unfinished
            if library is not self.context.active_code_library:
                self.context.add_linking_libs([library])
            stated = typing.signature(descriptor.restype, *kinds)
            return stated, lambda b, given: self.context.call_internal(b, descriptor, stated, given)
        try:
            callee = self._typing.resolve_value_type(function)
            signature = self._typing.resolve_function_type(callee, kinds, {})
        except errors.TypingError as error:
            raise OutsideSubset(str(error)) from None
        if signature is None:
            raise OutsideSubset(f"{function} does not take {kinds}")
        return signature, self.context.get_function(callee, signature)

    def _passed(self, signature: Any, arguments: Sequence[Term]) -> Sequence[Any]:
        kinds = signature.args
        if signature.pysig is None:
            return list(map(self.cast, arguments, kinds))
        passed: Sequence[Any] = typing.fold_arguments(
            signature.pysig,
            list(arguments),
            {},
            lambda k, _, term: self.cast(term, kinds[k]),
            lambda k, _, default: self.context.get_constant_generic(
                self.builder, kinds[k], default
            ),
            lambda k, _, terms: cgutils.make_anonymous_struct(
                self.builder, list(map(self.cast, terms, kinds[k]))
            ),
        )
        return passed


def _in_order(
    function: Any, arguments: Sequence[Term], keywords: dict[str, Term]
) -> Sequence[Term]:
    """An intrinsic's definition takes the typing context first."""
    leading = [None] if hasattr(function, "_defn") else []
    definition = function._defn if leading else getattr(function, "py_func", None)
    if definition is None:
        raise OutsideSubset("keyword arguments")
    return inspect.signature(definition).bind(*leading, *arguments, **keywords).args[len(leading) :]


def bridged(generate: Callable[..., Term | None]) -> Any:
    """An intrinsic's code generator, from one that takes a bridge and terms, and gives a term."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        bridge = Bridge(context, builder, Owners(builder, None))
        pairs = zip(operands, signature.args, strict=True)
        result = generate(bridge, *(bridge.unpacked(*pair, owned=False) for pair in pairs))
        return context.get_dummy_value() if result is None else bridge.packed(result, owned=True)

    return lower
