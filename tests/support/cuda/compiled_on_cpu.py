"""Runs the CUDA compiler's own LLVM IR on the CPU, to check its typing and lowering of our kernels.

With barriers or shuffles, each thread is a greenlet that takes turns as emulated ones do.
"""

import ctypes
import re
from collections import Counter

import greenlet
import numpy as np
from llvmlite import binding as llvm

from s2sgrad.backends.cuda.compiler import prepared
from s2sgrad.backends.cuda.emulator.blocks import run_block
from s2sgrad.backends.cuda.emulator.device import Emulator
from s2sgrad.backends.cuda.emulator.threads import Libdevice

C_TYPES = {
    "double": (ctypes.c_double, np.float64),
    "float": (ctypes.c_float, np.float32),
    "i64": (ctypes.c_int64, int),
    "i32": (ctypes.c_int32, int),
}
SCALARS = {"float64": ctypes.c_double, "float32": ctypes.c_float, "int64": ctypes.c_int64}
REGISTERS = {name: ctypes.c_int32() for name in ("tid", "ntid", "ctaid", "nctaid")}
_callbacks, _libdevice = {}, Libdevice()


def _provide(result, name, parameters):
    kinds = [C_TYPES[each] for each in parameters.split(", ")]
    function = getattr(_libdevice, name)

    def call(*arguments):
        return function(*(kind(x) for (_, kind), x in zip(kinds, arguments, strict=True)))

    callback = ctypes.CFUNCTYPE(C_TYPES[result][0], *(each for each, _ in kinds))(call)
    _callbacks.setdefault(name, callback)
    llvm.add_symbol(f"__nv_{name}", ctypes.cast(_callbacks[name], ctypes.c_void_p).value)


def _collective(name):
    """A callback that hands its request to the scheduler, with no place to tell it by."""

    def call(*arguments):
        arguments = (2**32 - 1, *arguments[1:3]) if name == "shfl_down_sync" else arguments
        return greenlet.getcurrent().parent.switch((name, "", *arguments))

    return call


def _define(symbol, function, result, *parameters):
    _callbacks[symbol] = ctypes.CFUNCTYPE(result, *parameters)(function)
    llvm.add_symbol(symbol, ctypes.cast(_callbacks[symbol], ctypes.c_void_p).value)


I32, F32 = ctypes.c_int32, ctypes.c_float
_define("cpu_barrier0_popc", _collective("syncthreads_count"), I32, I32)
_define("cpu_shfl_sync_down_i32", _collective("shfl_down_sync"), I32, I32, I32, I32, I32)
_define("cpu_shfl_sync_down_f32", _collective("shfl_down_sync"), F32, I32, F32, I32, I32)
_define("cpu_match_all_sync_i64", print, None)  # It is never reached.


def _for_the_cpu(text):
    for declared in re.findall(r"declare (\w+) @__nv_(\w+)\((.*?)\)", text):
        _provide(*declared)
    text = re.sub(
        r'call i32 asm "mov.u32 \$0, %(\w+)\.x;", "=r"\(\)',
        lambda found: (
            f"load volatile i32, ptr inttoptr (i64 {ctypes.addressof(REGISTERS[found[1]])} to ptr)"
        ),
        text,
    )
    # No warp is ever whole, so `warp_add` adds by itself.
    text = text.replace('call i32 asm sideeffect "activemask.b32 $0;", "=r"()', "add i32 1, 0")
    barrier = "call i32 @cpu_barrier0_popc(i32 0)"
    text = text.replace('call void asm sideeffect "bar.sync 0;", ""()', barrier)
    text = re.sub(r"(?m)^(target |!|@llvm\.used|declare.*barrier0).*|ptx_\w+ ", "", text)
    # A call without a name would take a number from those that follow it.
    counter = iter(range(10**6))
    text = re.sub(
        rf"(?m)^  {re.escape(barrier)}", lambda _: f"  %b{next(counter)} = {barrier}", text
    )
    text = re.sub(r"@llvm\.nvvm\.((?:barrier0|shfl|match)[\w.]*)", _cpu_name, text)
    return text + "\ndeclare i32 @cpu_barrier0_popc(i32)\n"


def _cpu_name(found):
    return f"@cpu_{found[1].replace('.', '_')}"


def _machine_code(kernel):
    from numba_cuda_mlir.compiler import compile_result
    from numba_cuda_mlir.mlir_optimization import get_llvmir

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    with prepared(kernel, "sm_90") as (cuda, function, signature):
        result = compile_result(cuda.jit(function, chip="sm_90"), signature)
        text = _for_the_cpu(get_llvmir(result))
    module = llvm.parse_assembly(text)
    module.verify()
    unknown = [
        each.name
        for each in module.functions
        if each.is_declaration and not re.match(r"__nv_|cpu_|llvm\.(?!nvvm)", each.name)
    ]
    assert not unknown
    machine = llvm.Target.from_default_triple().create_target_machine(opt=2)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *(SCALARS.get(x, ctypes.c_void_p) for x in kernel.types))
    function = prototype(engine.get_function_address(result.metadata["func_name"]))
    return function, "call i32 @cpu_barrier" in text, engine


def _thread(function, given):
    own = greenlet.greenlet(function)
    request = own.switch(*given)
    while not own.dead:
        request = own.switch((yield request))


def _enter(lane):
    REGISTERS["tid"].value = lane


class CompiledOnCpu(Emulator):
    def __init__(self):
        super().__init__()
        self.made = {}

    def run(self, kernel, blocks, size, arguments):
        code = kernel.function.__code__
        key = ascii((code.co_code, code.co_consts, code.co_names, kernel.types))
        if key not in self.made:
            self.made[key] = _machine_code(kernel)
        given = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments]
        REGISTERS["nctaid"].value, REGISTERS["ntid"].value = blocks, size
        function, has_turns, _ = self.made[key]
        for REGISTERS["ctaid"].value in range(blocks):
            if has_turns:
                threads = {lane: _thread(function, given) for lane in range(size)}
                run_block(threads, _enter, lambda: None, lambda: bool(arguments[0][0]))
                continue
            for REGISTERS["tid"].value in range(size):
                function(*given)
        return Counter()
