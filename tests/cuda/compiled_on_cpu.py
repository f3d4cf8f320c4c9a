"""Runs the CUDA compiler's own LLVM IR on the CPU, to check its typing and lowering of our kernels.

Lanes run from last to first, which is the one order in which a block's tree needs no barriers.
"""

import ctypes
import re

import numpy as np
from llvmlite import binding as llvm

from s2sgrad.backends.cuda.compiler import compiled, without_a_driver
from s2sgrad.backends.cuda.emulated_threads import Libdevice
from s2sgrad.backends.cuda.emulator import Emulator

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
    return re.sub(r"(?m)^(target |!|@llvm\.used).*|^.*(barrier|bar\.sync).*|ptx_\w+ ", "", text)


def _machine_code(kernel):
    from numba_cuda_mlir.mlir_optimization import get_llvmir

    result = compiled(kernel, "sm_90")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    with without_a_driver("sm_90"):
        module = llvm.parse_assembly(_for_the_cpu(get_llvmir(result)))
    module.verify()
    unknown = [
        each.name
        for each in module.functions
        if each.is_declaration and not re.match(r"__nv_|llvm\.(?!nvvm)", each.name)
    ]
    assert not unknown
    machine = llvm.Target.from_default_triple().create_target_machine(opt=2)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *(SCALARS.get(x, ctypes.c_void_p) for x in kernel.types))
    return prototype(engine.get_function_address(result.metadata["func_name"])), engine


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
        for REGISTERS["ctaid"].value in range(blocks):
            for REGISTERS["tid"].value in reversed(range(size)):
                self.made[key][0](*given)
