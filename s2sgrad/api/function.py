"""`Function`: a Python function, or a derivative of one, compiled on first use."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from s2sgrad.api.derivation import Derivation, Plain, Settings, Transform
from s2sgrad.api.forward_mode import Hvp, Jvp
from s2sgrad.api.jacobians import Hessian, Jacobian
from s2sgrad.api.parameters import Arguments
from s2sgrad.api.reverse_mode import Grad, ValueAndGrad, Vjp
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.options import Options, Wrt
from s2sgrad.runtime.dispatch import Dispatcher
from s2sgrad.runtime.executable import Executable

# Makes a transform, given what it is taken with respect to.
Maker = Callable[[Wrt], Transform]


class Function(Wrapper):
    """What `differentiate` and every transform give. Call it as you would the original."""

    def __init__(
        self, derivation: Derivation, options: Options, maker: Maker | None = None
    ) -> None:
        self._derivation, self._options, self._maker = derivation, options, maker
        self._dispatcher = Dispatcher(self._compile)
        self._latest: Executable | None = None
        self.__name__ = self.__qualname__ = derivation.name
        self.__signature__ = derivation.parameters.signature
        if isinstance(derivation, Plain):
            self._plain_function = derivation.function
            functools.update_wrapper(self, derivation.function, updated=())

    def __repr__(self) -> str:
        return f"<s2sgrad.Function {self.__name__}{self.__signature__}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            executable, values = self._find(args, kwargs)
            self._latest = executable
            return executable(values)
        except UnsupportedError as refusal:
            raise self._located(refusal) from None

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The module that runs for such arguments. With none: for the latest call."""
        return self._inspected(args, kwargs).kernels.source

    def ir(self, /, *args: Any, **kwargs: Any) -> str:
        """The optimised IR for such arguments. With none: for the latest call."""
        return self._inspected(args, kwargs).ir()

    def with_options(self, **options: Any) -> Function:
        """A copy with other options. On a derivative, `wrt` changes what it is taken by."""
        changed = self._options.changed(**options)
        if "wrt" in options and self._maker is not None:
            return _derived(self._maker, changed)
        if "wrt" in options:
            self._derivation.parameters.keys(changed.wrt)
        return Function(self._derivation, changed, self._maker)

    @functools.cached_property
    def grad(self) -> Function:
        return derive(self, Grad)

    @functools.cached_property
    def value_and_grad(self) -> Function:
        return derive(self, ValueAndGrad)

    @functools.cached_property
    def jvp(self) -> Function:
        return derive(self, Jvp)

    @functools.cached_property
    def vjp(self) -> Function:
        return derive(self, Vjp)

    @functools.cached_property
    def hvp(self) -> Function:
        return derive(self, Hvp)

    @functools.cached_property
    def jacobian(self) -> Function:
        return derive(self, Jacobian)

    @functools.cached_property
    def hessian(self) -> Function:
        return derive(self, Hessian)

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Executable, list[Any]]:
        arguments = self._derivation.prepare(self._derivation.parameters.bind(args, kwargs))
        return self._dispatcher.find(arguments, self._options.resolved_target())

    def _inspected(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Executable:
        if not args and not kwargs and self._latest is not None:
            return self._latest
        try:
            return self._find(args, kwargs)[0]
        except UnsupportedError as refusal:
            raise self._located(refusal) from None
        except TypeError:
            if args or kwargs:
                raise
            raise TypeError(
                f"{self.__name__} has not been called yet: pass example arguments"
            ) from None

    def _compile(self, specs: Arguments, target: str, specialized: bool) -> Executable:
        settings = Settings(self._options.boundscheck, specialized, whole_arrays=target == "numpy")
        try:
            program = self._derivation.program(specs, settings)
            return Executable(program, target, fastmath=self._options.fastmath)
        except RecursionError:
            raise UnsupportedError(
                "this function's calls, branches and loops nest too deeply to compile",
                "Flatten the deepest part, or raise the limit with sys.setrecursionlimit.",
            ) from None

    def _located(self, refusal: UnsupportedError) -> UnsupportedError:
        refusal.location = refusal.location or self._derivation.location
        return refusal.with_traceback(None)


def as_function(f: Callable[..., Any]) -> Function:
    if isinstance(f, Function):
        return f
    if not callable(f):
        raise TypeError(f"a function is needed, not {f!r}")
    return Function(Plain(f), Options())


def derive(
    f: Function, kind: Callable[..., Transform], wrt: Wrt | None = None, **extra: Any
) -> Function:
    options = f._options if wrt is None else f._options.changed(wrt=wrt)
    return _derived(functools.partial(kind, f._derivation, **extra), options)


def _derived(maker: Maker, options: Options) -> Function:
    transform = maker(options.wrt)
    return Function(transform, options.changed(wrt=transform.inherited_wrt()), maker)
