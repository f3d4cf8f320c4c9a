"""The decorator for kernels, and the Numba pipeline behind it."""

import ast
import functools
import linecache
import logging
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import bytecode, codegen, compiler, funcdesc, targetconfig, typing
from numba.core.environment import Environment

from s2sgrad.backends.interface import EMITTED
from s2sgrad.backends.llvm.c_functions import as_builtin
from s2sgrad.backends.llvm.frames import Frame
from s2sgrad.backends.llvm.interrupts import Fuel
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


def kernel(*, fastmath: bool = False, recursive: bool = False) -> Any:
    """`numba.njit`, for code in which no index or step is negative unless it is a constant.

    Division gives inf or NaN as NumPy's does, and multiply-adds may fuse. Only a `recursive`
    kernel is meant for Numba's own front end: with S2SGRAD_VERIFY, any other that needs it raises.
    """
    return numba.njit(
        error_model="numpy",
        fastmath={"contract", "nnan", "ninf", "nsz"} if fastmath else {"contract"},
        nogil=True,
        no_cfunc_wrapper=True,
        # The type of a recursive call takes Numba's inference.
        pipeline_class=compiler.Compiler if recursive else _Pipeline,
    )


class Unoptimized(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that is only linked to: it is optimised and emitted as part of its callers."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Pipeline(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        is_callee = targetconfig.ConfigStack.top_or_none() is not None
        try:
            with targetconfig.ConfigStack().enter(self.state.flags.copy()):
                return self._compile_directly(function, is_callee)
        except OutsideSubset as reason:
            # The results would be the same, but compiling takes several times as long.
            message = f"{function.__name__} needs Numba's own front end, for {reason}"
            if is_verifying():
                raise InternalError(message) from reason
            log.info(message)
            return super().compile_extra(function)

    def _compile_directly(self, function: Any, is_callee: bool) -> Any:
        state, definition = self.state, _definition(function)
        kind = Unoptimized if is_callee else codegen.JITCodeLibrary
        library = kind(state.targetctx.codegen(), function.__name__)
        descriptor = self._descriptor(function)
        environment = Environment.from_fndesc(descriptor)
        context = state.targetctx.subtarget(environment=environment, fndesc=descriptor)
        with context.push_code_library(library):
            module = library.create_ir_module(descriptor.unique_name)
            context.declare_env_global(module, context.get_env_name(descriptor))
            _define(context, module, descriptor, definition, function.__globals__)
            context.post_lowering(module, library)
            library.add_ir_module(module)
            if not is_callee:
                context.create_cpython_wrapper(library, descriptor, environment, None, True)
        if is_callee:
            # A callee has no wrapper. Should Python call it after all, it is compiled again.
            again = kernel(fastmath="nnan" in state.flags.fastmath.flags)(function)
            entry_point = as_builtin(again)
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


def _define(
    context: Any, module: Any, descriptor: Any, definition: ast.FunctionDef, namespace: Any
) -> None:
    """Compiles the body, which tells the result's type, and then an entry in Numba's convention."""
    kinds = descriptor.argtypes
    frame = Frame(context, module, [context.get_value_type(kind) for kind in kinds])
    parameters = zip(descriptor.args, frame.parameters, kinds, strict=True)
    statements = Loops(frame.bridge, namespace)
    if namespace.get(EMITTED):
        statements.fuel = Fuel(context, frame.bridge.builder)
    statements.function(
        definition.body,
        {name: frame.bridge.unpacked(value, kind, owned=False) for name, value, kind in parameters},
    )
    descriptor.restype = statements.result_type or types.none
    entry = context.declare_function(module, descriptor)
    nodes = list(ast.walk(definition))
    is_long = namespace.get(EMITTED) and sum(isinstance(x, ast.stmt) for x in nodes) > _LONG_BODY
    if is_long or any(isinstance(each, ast.For | ast.While) for each in nodes):
        entry.attributes.add("noinline")
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments = context.call_conv.decode_arguments(builder, kinds, entry)
    builder.ret(frame.call(builder, entry.args[0], entry.args[1], arguments))


def _definition(function: Any) -> ast.FunctionDef:
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if code.co_freevars or (definition := _definitions(source).get(function.__qualname__)) is None:
        raise OutsideSubset("a function that is not at the top of a source file")
    return definition


@functools.lru_cache(maxsize=16)
def _definitions(source: str) -> dict[str, ast.FunctionDef]:
    return {each.name: each for each in ast.parse(source).body if isinstance(each, ast.FunctionDef)}
