"""Conveniences over llvmlite."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

BIT, INT32, INT64, POINTER = ir.IntType(1), ir.IntType(32), ir.IntType(64), cgutils.voidptr_t
BYTE, VOID = ir.IntType(8), ir.VoidType()
RARELY = [1, 10_000]  # The weights of a branch.


def is_negative(integer: Any) -> bool:
    """Whether an index or step is negative. In a kernel, only a constant may be."""
    return isinstance(integer, ir.Constant) and integer.constant < 0


def extreme(builder: Any, order: str, x: Any, y: Any) -> Any:
    """The smaller of two integers if `order` is "<", and the larger if it is ">"."""
    return builder.select(builder.icmp_signed(order, x, y), x, y)


def instruction(signature: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Makes a Numba intrinsic of `emit(context, builder, *operands)`, which gives its result.

    Without a signature, all operands and the result have the type of the first operand.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
            return emit(context, builder, *operands) or context.get_dummy_value()

        def resolve(context: Any, *kinds: Any) -> Any:
            return signature or kinds[0](*[kinds[0]] * len(kinds)), generate

        # Numba binds arguments by these parameters. It skips the first, here the builder.
        resolve.__signature__ = inspect.signature(partial(emit, None))  # type: ignore[attr-defined]
        return intrinsic(resolve)

    return decorate


def internal_function(module: Any, name: str, result: Any, parameters: Sequence[Any]) -> Any:
    """A builder at the start of a new function, which only this module can call."""
    prototype = ir.FunctionType(result, parameters)
    function = ir.Function(module, prototype, module.get_unique_name(name))
    function.linkage = "internal"
    return ir.IRBuilder(function.append_basic_block())


def call_external(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    prototype = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def call_shared(
    builder: Any, define: Callable[..., Any], result: Any, arguments: Sequence[Any]
) -> Any:
    """Call code that stands once in the module. `define` takes a builder and the parameters."""
    name = f"s2sgrad.{define.__name__}.{len(arguments)}"
    if name not in builder.module.globals:
        inside = internal_function(builder.module, name, result, [each.type for each in arguments])
        inside.function.attributes.add("noinline")
        returned = define(inside, *inside.function.args)
        inside.ret_void() if result == VOID else inside.ret(returned)
    return builder.call(builder.module.globals[name], arguments)


def setting(module: Any, name: str, kind: Any, default: int, chosen: int | None) -> Any:
    """A variable with a weak default, so that a wrapper may choose for all that it links to."""
    variable = module.globals.get(name) or ir.GlobalVariable(module, kind, name)
    if chosen is not None or variable.initializer is None:
        variable.initializer = kind(default if chosen is None else chosen)
        variable.linkage = "weak" if chosen is None else ""
    return variable


class Distinct(ir.MDValue):  # type: ignore[misc]
    """Metadata that is told apart by identity, as that of loops and their accesses has to be."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, module: Any) -> None:
        super().__init__(module, (), str(len(module.metadata)))

    def descr(self, text: list[str]) -> None:
        text.append("distinct ")
        super().descr(text)


# Copies of a body gain little where its passes wait on one another, and are slow to compile.
SERIAL_HINTS = {"unroll.runtime.disable": None, "interleave.count": INT32(1)}


def vector_hints(accesses: int) -> dict[str, Any]:
    """Hints for a `vrange`. With a width, LLVM would warn of each loop that it leaves scalar."""
    # A longer body keeps the processor busy as it is, and copies would only be slow to compile.
    return {"unroll.disable": None, "interleave.count": INT32(2 if accesses <= 3 else 1)}


def annotate_loop(latch: Any, hints: dict[str, Any]) -> None:
    """Each hint is the end of a name that starts with `llvm.loop.`, with its operand or None."""
    module = latch.module
    operands = [
        module.add_metadata([f"llvm.loop.{name}", *([] if value is None else [value])])
        for name, value in hints.items()
    ]
    loop = Distinct(module)
    loop.operands = (loop, *operands)
    latch.set_metadata("llvm.loop", loop)


def keep_for_vectorizer(
    module: Any, name: str, scalar: Any, widths: Collection[int], define: Callable[[Any], None]
) -> Any:
    """A pure function of one number, for which a vectorised loop calls a variant of its width."""
    if name in module.globals:
        return module.globals[name]
    kinds = {name: scalar} | {f"{name}_{n}": ir.VectorType(scalar, n) for n in sorted(widths)}
    functions = [ir.Function(module, ir.FunctionType(t, [t]), each) for each, t in kinds.items()]
    variants = ",".join(f"_ZGV_LLVM_N{n}v_{name}({name}_{n})" for n in sorted(widths))
    # llvmlite knows only some of LLVM's attributes.
    set.add(functions[0].attributes, f'"vector-function-abi-variant"="{variants}"')
    for function in functions:
        function.linkage = "linkonce_odr"
        set.update(
            function.attributes, ["noinline", "nounwind", "readnone", "speculatable", "willreturn"]
        )
        define(function)
    # Nothing calls the variants yet, and only this list keeps them from being dropped.
    if "llvm.compiler.used" not in module.globals:
        ir.GlobalVariable(module, ir.ArrayType(POINTER, 0), "llvm.compiler.used")
    used = module.globals["llvm.compiler.used"]
    kept = [
        *getattr(used.initializer, "constant", ()),
        *(f.bitcast(POINTER) for f in functions[1:]),
    ]
    used.initializer = ir.Constant.literal_array(kept)
    used.section = "llvm.metadata"
    used.linkage, used.value_type = "appending", used.initializer.type
    return functions[0]
