"""Writes the kernels and the host code as one module."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from s2sgrad.backends.cuda import spelling
from s2sgrad.backends.source.expressions import Expression, fill
from s2sgrad.backends.source.module import Module, ModuleWriter
from s2sgrad.backends.source.names import comment, support_modules
from s2sgrad.backends.source.purposes import plain_hints
from s2sgrad.backends.source.statements import FunctionWriter
from s2sgrad.core.errors import ScratchTooSmallError, UnsupportedError
from s2sgrad.ir.liveness import Live, Liveness
from s2sgrad.ir.nodes import ZERO, Block, Const, Function, Op
from s2sgrad.lower.device.kernels.outlining import Outline, outline
from s2sgrad.primitives import device
from s2sgrad.primitives.checks import require

_FAILURES = "FAILURES"
_MISSING_TRANSFORMS = ("dct1", "dct4", "dst1", "dst4")
_AS_BITS = {
    "bool": "int64({})",
    "float32": "int64(libdevice.float_as_int({}))",
    "float64": "libdevice.double_as_longlong({})",
}


def write_device_module(functions: Sequence[Function]) -> Module:
    writer = _DeviceModuleWriter()
    outlines = [outline(each, writer.claim) for each in functions]
    writer.outlines = iter(outlines)
    for host in (each.host for each in outlines):
        writer.define_kernels(host)
    rows = "".join(f"    {each},\n" for each in writer.codes)
    writer.definitions.append(f"{_FAILURES} = [\n{rows}]" if rows else f"{_FAILURES} = []")
    module = writer.write([each.host for each in outlines])
    has_scratch = any(each.kind is ScratchTooSmallError for each in module.failures.values())
    return replace(module, may_repeat=module.may_repeat or has_scratch)


def _check_library(op: Op) -> None:
    name, kind = op["routine"].name, op.attributes.get("kind", "")
    function = device.in_library.function_for(op["routine"])
    if function not in support_modules("cuda") or kind in _MISSING_TRANSFORMS:
        raise UnsupportedError(
            f"the CUDA libraries have no {kind or name.replace('_', ' ')} routine",
            'Use a dense matrix or another type of transform, or target="cpu".',
            op.origin.location,
        )


class _DeviceModuleWriter(ModuleWriter):
    def __init__(self) -> None:
        super().__init__("cuda", fastmath=False)
        self.import_all(support_modules("cuda").keys() - support_modules("numpy").keys())
        self.reserved |= {_FAILURES, "status"}
        self.outlines: Iterator[Outline] = iter(())  # One for each entry still to be written.
        self.codes: dict[str, int] = {}  # What a kernel's check raises, and its number.

    def decorators(self, name: str, body: Block) -> list[str]:
        if name in self.names.values():
            return []
        _, cells, numbers = next(self.outlines)
        options = f"cells={cells}, numbers={numbers}" if numbers else f"cells={cells}"
        return [f"@host({_FAILURES}, {options})"]

    def define_kernels(self, host: Function) -> None:
        may_have_failed = False
        for outermost in host.body.ops:
            launches = [op for op in outermost.walk() if op.primitive is device.launch]
            has_checks = any(
                op.primitive is require for each in launches for op in each["kernel"].body.walk()
            )
            for op in outermost.walk():
                if op.primitive is device.in_library:
                    _check_library(op)
            for op in launches:
                self.define_kernel(op, may_have_failed or (has_checks and op is not outermost))
            may_have_failed |= has_checks

    def define_kernel(self, launch: Op, may_have_failed: bool) -> None:
        kernel = launch["kernel"]
        has_all_threads = not (launch["scratch"] or launch["totals"])
        writer = _KernelWriter(self, Liveness(kernel.body), has_all_threads)
        signature, *lines = writer.write(kernel.name, kernel.parameters, kernel.body)
        options = [repr(" ".join(map(spelling.type_name, kernel.parameters)))]
        options += [f"{name}={launch[name]}" for name in ("scratch", "totals") if launch[name]]
        places = (op.origin.location for op in kernel.body.walk() if op.origin.location)
        head = [comment(each.code) for each in [next(places, None)] if each and each.code]
        head.append(f"@device_kernel({', '.join(options)})")
        # After a failed check, positions in memory may be anything. A team leaves together.
        failed = "status[0]" if launch.operands[1] is ZERO else "lanes_where(status[0] != 0)"
        guard = [f"    if {failed} != 0:", "        return"] if may_have_failed else []
        self.definitions.append("\n".join([*head, signature, *guard, *(lines[:-1] or lines)]))

    def code_of(self, check: Op) -> int:
        kind, message = self.failure(check["failure"])
        dtypes = " ".join(each.dtype.name for each in check.operands[2:])
        return self.codes.setdefault(f"({kind}, {message}, {dtypes!r})", len(self.codes) + 1)


class _KernelWriter(FunctionWriter):
    module: _DeviceModuleWriter
    leading_parameters = ("status",)
    # A cubin that was built ahead is found by its kernel's text, so that has to be steady.
    find_hints = staticmethod(plain_hints)

    def __init__(self, module: ModuleWriter, liveness: Liveness, has_all_threads: bool) -> None:
        """`has_all_threads`: whether a launch always gives each item a thread of its own."""
        super().__init__(module, liveness)
        self.has_all_threads = has_all_threads
        self.limits: dict[Op, tuple[str, Expression]] = {}  # The bounds of each strided loop.

    def template(self, op: Op) -> str:
        return spelling.template(op)

    def literal(self, constant: Const, typed: bool) -> Expression:
        return spelling.literal(constant)

    def fail(self, check: Op, details: list[Expression]) -> None:
        report = f"report_failure(status, {self.module.code_of(check)})"
        self.line(f"if {report}:" if details else report)
        for k, (value, text) in enumerate(zip(check.operands[2:], details, strict=True), 1):
            self.line(f"    status[{k}] = {_AS_BITS.get(value.dtype.name, '{}').format(text)}")
        self.line("return")

    def effect(self, op: Op) -> None:
        if op.primitive is not device.return_if:
            return super().effect(op)
        self.line(f"if {self.take(op.operands[0])}:")
        return self.line("    return")

    def live_after(self, op: Op) -> Live:
        """A strided loop reads its bound in every iteration."""
        bounds = [loop.operands[1] for loop in self.loops if loop.mode.among]
        return super().live_after(op).union(bounds)

    def range(self, op: Op, start: Expression, stop: Expression) -> Expression:
        if not op.mode.among:
            return super().range(op, start, stop)
        first = f"{op.mode.among}_index()"
        first = first if op.operands[0] is ZERO else fill(f"{{0}} + {first}", [start]).text
        self.limits[op] = first, stop
        return Expression("", start.variables | stop.variables)

    def count(self, loop: Op, counter: str, bounds: Expression, names: list[str]) -> None:
        """Writes a grid-stride loop with `while`: a `range` takes six times the instructions."""
        if not loop.mode.among:
            return super().count(loop, counter, bounds, names)
        first, stop = self.limits[loop]
        self.line(f"{counter} = {first}")
        test = fill(f"{counter} < {{0}}", [stop])
        if loop.mode.among == "thread" and self.has_all_threads:
            return self.body(f"if {test}:", loop.blocks[0], names)
        self.body(f"while {test}:", loop.blocks[0], names)
        return self.line(f"    {counter} += {loop.mode.among}_count()")
