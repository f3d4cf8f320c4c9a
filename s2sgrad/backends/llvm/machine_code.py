"""A kernel and all that it calls as object files, and such files as a Python function."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding
from numba.core import compiler, compiler_lock, targetconfig
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from s2sgrad.backends.interface import Interface, Parameter
from s2sgrad.backends.llvm import linking, native, symbols, wrapper
from s2sgrad.backends.llvm.arrays import pooled_size
from s2sgrad.backends.llvm.c_functions import ARRAY_OF_ARGUMENTS, builtin
from s2sgrad.backends.llvm.interrupts import is_interruptible
from s2sgrad.backends.llvm.linking import UNIT_PREFIX, Unoptimized
from s2sgrad.backends.llvm.pipeline import ENVIRONMENT_PREFIX
from s2sgrad.core.errors import InternalError
from s2sgrad.ir.nodes import INT, Type


class Object(NamedTuple):
    code: bytes
    imports: list[str]  # See `symbols`, and the names of units.
    blanks: list[str]  # The variables that get the address of an environment.


# The objects of an entry point and of all the units that it needs, by the symbols that they define.
MachineCode = dict[str, Object]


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
    library.symbol, code = wrapper.NAME, MachineCode()
    _Linker(code, pools_all=bool(interface.into)).add(library, inside=compiled.library)
    return code


@dataclass
class _Linker:
    code: MachineCode
    pools_all: bool  # Whether even small arrays come from the pool.

    def add(self, library: Unoptimized, inside: Any = None) -> None:
        """Adds its object, which includes `inside`, and those of the units that it calls."""
        symbol = library.symbol
        assert symbol is not None
        if symbol in self.code:
            return
        if inside is None and (found := self._stored(symbol)):
            self.code |= found
            return
        module, units = library.linked(lambda each: each.symbol and each is not inside)
        module.link_in(_settings(self.pools_all), preserve=True)
        if any(each.name.startswith("NRT_") for each in module.functions):
            module.link_in(rtsys.library._get_module_for_linking(), preserve=True)
        self.code[symbol] = _optimized(module, symbol)
        if inside is None:
            linking.write(tuple(self.code[symbol]), symbol, self.pools_all, _processor())
        for each in units:
            self.add(each)

    def _stored(self, symbol: str) -> MachineCode | None:
        """What is still missing of a unit and its callees. None unless the cache has all of it."""
        found = MachineCode()
        for name in (pending := [symbol]):
            if name not in found and name not in self.code:
                if (entry := linking.read(name, self.pools_all, _processor())) is None:
                    return None
                found[name] = Object(*entry)
                pending += [x for x in found[name].imports if x.startswith(UNIT_PREFIX)]
        return found


@functools.cache
def _settings(pools_all: bool) -> Any:
    """A module that overrides the defaults for kernels that Numba's own code calls."""
    module = cpu_target.target_context.codegen()._create_empty_module("settings")
    is_interruptible(module, True)
    if pools_all:
        pooled_size(module, 0)
    return binding.parse_assembly(str(module))


@functools.cache
def _processor() -> object:
    return cpu_target.target_context.codegen().magic_tuple(), llvmlite.__version__


@functools.cache
def _machine() -> Any:
    """Numba's target machine, less x86's gathers and scatters, which single accesses beat."""
    codegen, options = cpu_target.target_context.codegen(), {"opt": 2}
    codegen._customize_tm_options(options)
    target = binding.Target.from_default_triple()
    if target.name.startswith("x86") and binding.llvm_version_info >= (18,):
        options["features"] += ",+prefer-no-gather,+prefer-no-scatter"  # type: ignore[operator]
    return target.create_target_machine(**options)


def _optimized(module: Any, symbol: str) -> Object:
    module.verify()
    variables = list(module.global_variables)
    blanks = [each for each in variables if each.name.startswith(ENVIRONMENT_PREFIX)]
    for each in blanks:
        each.name = f"{each.name}.{symbol}"
    exported = {symbol, *(each.name for each in blanks)}
    for each in (*variables, *module.functions):
        if not (each.is_declaration or each.name.startswith("llvm.")):
            each.linkage = "external" if each.name in exported else "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = True
    passes = binding.create_pass_builder(_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    declared = [x.name for x in (*module.global_variables, *module.functions) if x.is_declaration]
    imports = [name for name in declared if not name.startswith("llvm.")]
    return Object(_machine().emit_object(module), imports, sorted(exported - {symbol}))


@compiler_lock.global_compiler_lock
def _load(code: MachineCode) -> Any:
    """Loads the code into a new engine, and gives that. The code lives as long as the engine."""
    environment = _environment()
    # An engine to itself, so that its names clash with no others, and its memory goes with it.
    machine = binding.Target.from_default_triple().create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    for name in {name for each in code.values() for name in each.imports}.difference(code):
        find = symbols.link if name.startswith(symbols.PREFIX) else binding.address_of_symbol
        if not find(name):  # LLVM would leave the call to jump to address zero.
            raise InternalError(f"compiled code needs the symbol {name}, which is missing")
    for each in code.values():
        engine.add_object_file(binding.ObjectFileRef.from_data(each.code))
    engine.finalize_object()
    for name in (name for each in code.values() for name in each.blanks):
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
    with linking.using_disk(origin is not None):
        engine = _load(_cached(kernel, interface, origin))
    address = engine.get_function_address(wrapper.NAME)
    if not interface.is_native:
        return builtin(address, ARRAY_OF_ARGUMENTS, engine)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return address


def _cached(kernel: Callable[[], Any], interface: Interface, origin: object) -> MachineCode:
    if (entry := linking.read(origin, interface, _processor())) is not None:
        return {symbol: Object(*each) for symbol, each in entry.items()}
    code: MachineCode = _compile(kernel(), interface)
    linking.write(
        {name: tuple(each) for name, each in code.items()}, origin, interface, _processor()
    )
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
