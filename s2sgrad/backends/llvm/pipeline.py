"""The decorator for kernels, and the Numba pipeline behind it."""

import ast
import linecache
import logging
from itertools import dropwhile
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import bytecode, codegen, compiler, funcdesc, targetconfig, typing
from numba.core.environment import Environment

from s2sgrad.backends.interface import EMITTED
from s2sgrad.backends.llvm.bridge import UNFINISHED
from s2sgrad.backends.llvm.c_functions import as_builtin
from s2sgrad.backends.llvm.frames import Frame
from s2sgrad.backends.llvm.interrupts import Fuel
from s2sgrad.backends.llvm.linking import Unoptimized, note_unit, result_of_unit, symbol_for
from s2sgrad.backends.llvm.loops import Loops
from s2sgrad.backends.llvm.terms import OutsideSubset
from s2sgrad.core.errors import InternalError
from s2sgrad.ir.verifier import is_verifying

log = logging.getLogger(__name__)

# Kernels keep nothing in the environment that Numba gives each function, so one serves them all.
ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"
_SHARED_ENVIRONMENT = f"{ENVIRONMENT_PREFIX}_s2sgrad"
# In statements. LLVM would inline a function that is called once, however long, and then be slow.
_LONG_BODY = 40
# In LLVM's instructions. Below this, an object of its own would cost more than it saves.
_SHORTEST_UNIT = 400


def kernel(*, fastmath: bool = False, returns: str | None = None) -> Any:
    """`numba.njit`, for code in which no index or step is negative unless it is a constant.

    Division gives inf or NaN as NumPy's does, and multiply-adds may fuse. A recursive kernel states
    what it `returns`: "float64 int64[2]" is a number and a matrix.
    """

    def decorate(function: Any) -> Any:
        function.returns = returns
        return numba.njit(
            error_model="numpy",
            fastmath={"contract", "nnan", "ninf", "nsz"} if fastmath else {"contract"},
            nogil=True,
            no_cfunc_wrapper=True,
            pipeline_class=_Pipeline,
        )(function)

    return decorate


def _stated_type(returns: str) -> Any:
    kinds = []
    for name, _, rank in (each.rstrip("]").partition("[") for each in returns.split()):
        scalar = numba.from_dtype(np.dtype(name))
        kinds.append(types.Array(scalar, int(rank), "C") if rank else scalar)
    return types.BaseTuple.from_types(kinds) if len(kinds) > 1 else [*kinds, types.none][0]


class _Pipeline(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        is_callee = targetconfig.ConfigStack.top_or_none() is not None
        try:
            return self._compile_directly(function, is_callee)
        except OutsideSubset as reason:
            # The results would be the same, but compiling takes several times as long.
            message = f"{function.__name__} needs Numba's own front end, for {reason}"
            if is_verifying():
                raise InternalError(message) from reason
            log.info(message)
            return super().compile_extra(function)

    def _compile_directly(self, function: Any, is_callee: bool) -> Any:
        state, descriptor = self.state, self._descriptor(function)
        kind = Unoptimized if is_callee else codegen.JITCodeLibrary
        library = kind(state.targetctx.codegen(), function.__name__)
        environment = Environment.from_fndesc(descriptor)
        context = state.targetctx.subtarget(environment=environment, fndesc=descriptor)
        fastmath = "nnan" in state.flags.fastmath.flags

        def fill() -> bool:
            """Generates the code, and tells whether it is worth an object of its own."""
            with (
                targetconfig.ConfigStack().enter(state.flags.copy()),
                context.push_code_library(library),
            ):
                module = library.create_ir_module(descriptor.unique_name)
                context.declare_env_global(module, context.get_env_name(descriptor))
                is_long = _define(context, module, descriptor, function)
                context.post_lowering(module, library)
                library.add_ir_module(module)
                if not is_callee:
                    context.create_cpython_wrapper(library, descriptor, environment, None, True)
            return is_long

        if is_callee and (symbol := symbol_for(function, list(map(str, state.args)), fastmath)):
            descriptor.mangled_name = symbol
            if (result := result_of_unit(symbol)) is not None:
                descriptor.restype, library.symbol, library.fill = result, symbol, fill
            elif fill():
                library.symbol = symbol
                note_unit(symbol, descriptor.restype)
        else:
            fill()
        if is_callee:
            # A callee has no wrapper. Should Python call it after all, it is compiled again.
            entry_point = as_builtin(kernel(fastmath=fastmath, returns=function.returns)(function))
        else:
            entry_point = context.get_executable(library, descriptor, environment)
        context.insert_user_function(entry_point, descriptor, [library])
        return compiler.compile_result(
            typing_context=state.typingctx,
            target_context=state.targetctx,
            entry_point=entry_point,
            library=library,
            signature=typing.signature(descriptor.restype, *state.args),
            objectmode=False,
            lifted=(),
            fndesc=descriptor,
            environment=environment,
            metadata={},
            reload_init=[],
        )

    def _descriptor(self, function: Any) -> Any:
        identity = bytecode.FunctionIdentity.from_function(function)
        return funcdesc.PythonFunctionDescriptor(
            native=True,
            modname=function.__module__,
            qualname=identity.func_qualname,
            unique_name=identity.unique_name,
            doc="",
            typemap=None,
            restype=types.none,
            calltypes=None,
            args=tuple(identity.arg_names),
            kws=(),
            mangler=self.state.targetctx.mangler,
            argtypes=tuple(self.state.args),
            uid=identity.unique_id,
            env_name=_SHARED_ENVIRONMENT,
        )


def _define(context: Any, module: Any, descriptor: Any, function: Any) -> bool:
    """Compiles the body, which tells the result's type, and then an entry in Numba's convention.

    Returns whether the kernel is long enough to be a unit.
    """
    kinds, definition, namespace = descriptor.argtypes, _definition(function), function.__globals__
    frame = Frame(context, module, [context.get_value_type(kind) for kind in kinds])
    parameters = zip(descriptor.args, frame.parameters, kinds, strict=True)
    statements = Loops(frame.bridge, namespace)
    if namespace.get(EMITTED):
        statements.fuel = Fuel(context, frame.bridge.builder)
    given = {name: frame.bridge.unpacked(x, kind, owned=False) for name, x, kind in parameters}
    if function.returns is not None:
        descriptor.restype = statements.stated_type = _stated_type(function.returns)
        statements.result_type = descriptor.restype
        UNFINISHED[function, kinds] = descriptor, context.active_code_library
    try:
        statements.function(definition.body, given)
    finally:
        UNFINISHED.pop((function, kinds), None)
    descriptor.restype = statements.result_type or types.none
    entry = context.declare_function(module, descriptor)
    nodes = list(ast.walk(definition))
    is_long = namespace.get(EMITTED) and sum(isinstance(x, ast.stmt) for x in nodes) > _LONG_BODY
    stays_a_call = is_long or any(isinstance(each, ast.For | ast.While) for each in nodes)
    if stays_a_call:
        entry.attributes.add("noinline")
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments = context.call_conv.decode_arguments(builder, kinds, entry)
    builder.ret(frame.call(builder, entry.args[0], entry.args[1], arguments))
    length = sum(len(block.instructions) for each in module.functions for block in each.blocks)
    return stays_a_call and length > _SHORTEST_UNIT


def _definition(function: Any) -> ast.FunctionDef:
    """Only its own lines are parsed, since the other kernels of its file may be in the cache."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if code.co_freevars or function.__qualname__ != code.co_name or not lines:
        raise OutsideSubset("a function that is not at the top of a source file")
    first = code.co_firstlineno - 1
    rest = dropwhile(lambda k: lines[k].startswith(("@", "def ")), range(first, len(lines)))
    end = next((k for k in rest if lines[k][0] not in " \t\n)"), len(lines))
    (definition,) = ast.parse("".join(lines[first:end])).body
    assert isinstance(definition, ast.FunctionDef)
    return definition
