"""A kernel and all that it calls as one object file, and such a file as a Python function."""

import base64
import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core import compiler, compiler_lock, targetconfig
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from s2sgrad.backends.interface import Interface, Parameter
from s2sgrad.backends.llvm import native, symbols, wrapper
from s2sgrad.backends.llvm.c_functions import ARRAY_OF_ARGUMENTS, builtin
from s2sgrad.backends.llvm.pipeline import ENVIRONMENT_PREFIX, Unoptimized
from s2sgrad.core import disk
from s2sgrad.core.errors import InternalError
from s2sgrad.ir.nodes import INT, Type

# Like its environment, the address of a recursive callee is a blank that is filled in on loading.
_CALLEE = ".numba.unresolved$"


@dataclass(frozen=True)
class MachineCode:
    object_file: bytes
    imports: list[str]  # See `symbols`.
    blanks: list[str]


@compiler_lock.global_compiler_lock
def _compile(kernel: Any, interface: Interface) -> MachineCode:
    context = cpu_target.target_context
    kinds = tuple(wrapper.numba_type(each.type) for each in interface.parameters)
    # Inside a compilation, a kernel is left unoptimised until it has been linked to its caller.
    flags = compiler.Flags()
    flags.nrt = True
    library = Unoptimized(context.codegen(), wrapper.NAME)
    module = library.create_ir_module(wrapper.NAME)
    with targetconfig.ConfigStack().enter(flags), context.push_code_library(library):
        kernel.compile(kinds)
        compiled = kernel.overloads[kinds]
        define = native.define_entry if interface.is_native else wrapper.define_wrapper
        define(context.subtarget(enable_nrt=True), module, compiled.fndesc, interface)
    library.add_ir_module(module)
    library.add_linking_library(compiled.library)
    library.add_linking_library(rtsys.library)
    library.finalize()
    return _optimized(library._final_module)


@functools.cache
def _machine() -> Any:
    """Numba's target machine, less x86's gathers and scatters, which single accesses beat."""
    codegen, options = cpu_target.target_context.codegen(), {"opt": 2}
    codegen._customize_tm_options(options)
    target = binding.Target.from_default_triple()
    if target.name.startswith("x86") and binding.llvm_version_info >= (18,):
        options["features"] += ",+prefer-no-gather,+prefer-no-scatter"  # type: ignore[operator]
    return target.create_target_machine(**options)


def _optimized(module: Any) -> MachineCode:
    variables = list(module.global_variables)
    blanks = [
        each.name for each in variables if each.name.startswith((ENVIRONMENT_PREFIX, _CALLEE))
    ]
    exported = {wrapper.NAME, *blanks, *(name.removeprefix(_CALLEE) for name in blanks)}
    for each in (*variables, *module.functions):
        if not (each.is_declaration or each.name.startswith("llvm.")):
            each.linkage = "external" if each.name in exported else "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = True
    passes = binding.create_pass_builder(_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    declared = [x.name for x in (*module.global_variables, *module.functions) if x.is_declaration]
    imports = [name for name in declared if not name.startswith("llvm.")]
    return MachineCode(_machine().emit_object(module), imports, blanks)


@compiler_lock.global_compiler_lock
def _load(code: MachineCode) -> Any:
    """Loads the code into a new engine, and gives that. The code lives as long as the engine."""
    environment = _environment()
    # An engine to itself, so that its names clash with no others, and its memory goes with it.
    machine = binding.Target.from_default_triple().create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.callees = {name: ctypes.c_void_p() for name in code.blanks if name.startswith(_CALLEE)}
    for name, slot in engine.callees.items():
        binding.add_symbol(name, ctypes.addressof(slot))
    for name in code.imports:
        find = symbols.link if name.startswith(symbols.PREFIX) else binding.address_of_symbol
        if not find(name):  # LLVM would leave the call to jump to address zero.
            raise InternalError(f"compiled code needs the symbol {name}, which is missing")
    engine.add_object_file(binding.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    for name, slot in engine.callees.items():
        slot.value = engine.get_function_address(name.removeprefix(_CALLEE))
    for name in set(code.blanks).difference(engine.callees):
        ctypes.c_void_p.from_address(engine.get_global_value_address(name)).value = id(environment)
    return engine


@functools.cache
def _environment() -> Any:
    """The environment that Numba's code requires, though kernels keep nothing in it."""
    rtsys.initialize(cpu_target.target_context)
    return Environment({})


def as_function(kernel: Callable[[], Any], interface: Interface, origin: object) -> Any:
    """The kernel as a Python function. `origin` is its key in the cache, or None for no cache.

    For a native interface, this gives an address, which stays valid for good.
    """
    code = _compile(kernel(), interface) if origin is None else _cached(kernel, interface, origin)
    engine = _load(code)
    address = engine.get_function_address(wrapper.NAME)
    if not interface.is_native:
        return builtin(address, ARRAY_OF_ARGUMENTS, engine)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return address


def _cached(kernel: Callable[[], Any], interface: Interface, origin: object) -> MachineCode:
    processor = cpu_target.target_context.codegen().magic_tuple()
    key = disk.digest(origin, interface, processor, numba.__version__, llvmlite.__version__)
    if (entry := disk.read(key)) is not None:
        return MachineCode(**entry | {"object_file": base64.b64decode(entry["object_file"])})
    code: MachineCode = _compile(kernel(), interface)
    disk.write(key, vars(code) | {"object_file": base64.b64encode(code.object_file).decode()})
    return code


def support_function(kernel: Any, *, cache: bool) -> Callable[..., Any]:
    """Loads, for good, a kernel of this package that takes integers and gives one or None."""
    if kernel not in _support:
        *parameters, result = kernel.py_func.__annotations__.values()
        results = (Type(INT),) if result else ()
        interface = Interface((Parameter(Type(INT)),) * len(parameters), results)
        origin = kernel.__name__ if cache else None
        _support[kernel] = as_function(lambda: kernel, interface, origin)
        # Threads and arrays may still use its code while the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_support[kernel]))
    return _support[kernel]


_support: dict[Any, Callable[..., Any]] = {}
