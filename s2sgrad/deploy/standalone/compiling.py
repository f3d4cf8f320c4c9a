"""The decorator for kernels: `numba.njit`, told what the generated code is known to do."""

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import compiler, compiler_machinery, ir_utils, lowering, typed_passes
from numba.core import ir as nodes
from numba.extending import intrinsic

from s2sgrad.backends.llvm.utilities import SERIAL_HINTS, Distinct, annotate_loop, vector_hints

IDENTITY = "the digest of this file"

# The iterations may run side by side in vector lanes: none touches memory that another writes.
vrange = range


def kernel(*, returns: str | None = None) -> Callable[[Any], Any]:
    """In a kernel, only a constant index can be negative, and division by zero gives inf or NaN."""

    def decorate(function: Any) -> Any:
        # Numba's cache imports a function's module by name, and links functions by name.
        function.__module__, function.__qualname__ = "numba", f"{function.__name__}_{IDENTITY}"
        jitted = numba.njit(
            error_model="numpy",
            fastmath={"contract"},
            nogil=True,
            no_cfunc_wrapper=True,
            pipeline_class=_Compiler,
        )(function)
        # There may be no folder to write to.
        with contextlib.suppress(RuntimeError):
            jitted.enable_caching()
        return jitted

    return decorate


@intrinsic
def select(context: Any, condition: Any, x: Any, y: Any) -> Any:
    """`x if condition else y`, with no branch."""
    kind = context.unify_types(types.unliteral(x), types.unliteral(y))
    return kind(types.boolean, kind, kind), lambda _, builder, __, given: builder.select(*given)


def support_function(kernel: Any, *, cache: bool) -> Any:
    """Compiles a kernel for integers, and keeps it for good: threads and arrays use its code."""
    kernel.compile((types.int64,) * kernel.py_func.__code__.co_argcount)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(kernel))
    return kernel


class _Lower(lowering.Lower):  # type: ignore[misc]
    def lower_getitem(self, result: Any, node: Any, array: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(result, node, array, index, self.unsigned(signature, index))

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(array, index, value, self.unsigned(signature, index))

    def unsigned(self, signature: Any, index: Any) -> Any:
        """An unsigned index needs no test for whether it counts from the end."""
        array, kind, *rest = signature.args
        kinds = kind if isinstance(kind, types.BaseTuple) else [kind]
        is_plain = isinstance(array, types.Array) and all(x == types.intp for x in kinds)
        if not is_plain or self.is_negative(index):
            return signature
        kind = types.UniTuple(types.uintp, len(kind)) if kinds is kind else types.uintp
        return signature.replace(args=(array, kind, *rest))

    def is_negative(self, variable: Any) -> bool:
        definition = ir_utils.guard(ir_utils.get_definition, self.func_ir, variable)
        if isinstance(definition, nodes.Expr) and definition.op == "build_tuple":
            return any(map(self.is_negative, definition.items))
        constant = definition.value if isinstance(definition, nodes.Const) else 0
        items = constant if isinstance(constant, tuple) else [constant]
        return any(isinstance(each, int) and each < 0 for each in items)

    def _find_singly_assigned_variable(self) -> None:
        """Keeps array variables in stack slots, where `release_on_failure` finds them."""
        super()._find_singly_assigned_variable()
        self._singly_assigned_vars -= set(filter(self.is_counted, self._singly_assigned_vars))

    def is_counted(self, name: str) -> bool:
        return bool(self.context.data_model_manager[self.typeof(name)].contains_nrt_meminfo())

    def lower_inst(self, inst: Any) -> None:
        count = len(self.function.blocks)
        super().lower_inst(inst)
        if not isinstance(inst, nodes.Terminator):
            ends = (each.terminator for each in self.function.blocks[count:])
            self.failures += [each for each in ends if each and each.opname == "ret"]
        elif isinstance(inst, nodes.StaticRaise | nodes.DynamicRaise):
            self.failures.append(self.builder.block.terminator)

    def release_on_failure(self) -> None:
        """Releases the function's arrays on each failing exit, where Numba would leak them."""
        builder, cleanup = self.builder, self.function.append_basic_block()
        with builder.goto_block(cleanup):
            status = builder.phi(self.function.ftype.return_type)
            for name in filter(self.is_counted, self.varmap):
                self.decref(self.typeof(name), builder.load(self.varmap[name]))
            builder.ret(status)
        for end in self.failures:
            status.add_incoming(end.operands[0], block := end.parent)
            block.instructions.remove(end)
            block.terminator = None
            with builder.goto_block(block):
                builder.branch(cleanup)

    def pre_lower(self) -> None:
        super().pre_lower()
        self.pieces: dict[Any, list[Any]] = {}  # LLVM's blocks for each of Numba's.
        self.failures: list[Any] = []  # The instructions that return a failure.
        features = self.context.codegen()._tm_features
        if "+sse2" in features and binding.llvm_version_info >= (18,):
            # Single loads and stores are far quicker than x86's gathers and scatters.
            features += ",+prefer-no-gather,+prefer-no-scatter"
            set.add(self.function.attributes, f'"target-features"="{features}"')

    def lower_block(self, block: Any) -> None:
        first, count = self.builder.block, len(self.function.blocks)
        super().lower_block(block)
        self.pieces[id(block)] = [first, *self.function.blocks[count:]]

    def post_lower(self) -> None:
        super().post_lower()
        if self.failures:
            self.release_on_failure()
        words = (x.value for each in self.blocks.values() for x in each.find_insts(nodes.Assign))
        vranges = {x.loc.line for x in words if isinstance(x, nodes.Global) and x.name == "vrange"}
        for head, loop in ir_utils.compute_cfg_from_blocks(self.blocks).loops().items():
            blocks = [self.blocks[label] for label in loop.body]
            steps = [x for each in blocks for y in self.pieces[id(each)] for x in y.instructions]
            hints = SERIAL_HINTS
            exits = (each for each in blocks if not loop.body >= set(each.terminator.get_targets()))
            if any(x.loc.line in vranges for each in exits for x in each.find_exprs("iternext")):
                loads = [x for each in blocks for x in each.find_exprs("getitem")]
                stores = [x for each in blocks for x in each.find_insts(nodes.SetItem)]
                hints = vector_hints(len(loads) + len(stores))
                hints["parallel_accesses"] = group = Distinct(self.module)
                for step in (each for each in steps if each.opname in ("load", "store")):
                    step.set_metadata("llvm.access.group", group)
            first, *others = (x for x in steps if self.blkmap[head] in x.operands)
            annotate_loop(first, hints)
            for latch in others:
                latch.metadata = first.metadata


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = f"lowering_{id(_Lower)}", _Lower


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        manager.passes = [
            (_Lowering if each is typed_passes.NativeLowering else each, description)
            for each, description in manager.passes
        ]
        return [manager]
