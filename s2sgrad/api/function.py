"""`Function`: a Python function, or a derivative of one, compiled on first use."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

from s2sgrad.api.buffers import filled, gradient_place
from s2sgrad.api.compiling import compile_derivation, inner_derivative
from s2sgrad.api.derivation import Derivation, Plain, Transform
from s2sgrad.api.forward_mode import Hvp, Jvp
from s2sgrad.api.freezing import Purpose, freeze
from s2sgrad.api.jacobians import Hessian, Jacobian
from s2sgrad.api.listings import Listing
from s2sgrad.api.parameters import INSTANCE, Arguments
from s2sgrad.api.reverse_mode import Grad, ValueAndGrad, Vjp
from s2sgrad.backends.interpreter import Interpreter
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.files import is_imported_source, replacing
from s2sgrad.core.markers import Wrapper, makes_wrappers
from s2sgrad.core.options import Options, Wrt
from s2sgrad.core.progress import Compilation
from s2sgrad.frontend.calling.inner_derivatives import Tracer
from s2sgrad.frontend.settings import Settings
from s2sgrad.runtime.dispatch import Dispatcher
from s2sgrad.runtime.executable import Executable
from s2sgrad.runtime.fast_path import FastPath, no_fast_path
from s2sgrad.runtime.frozen import Frozen
from s2sgrad.runtime.specializations import auxiliary
from s2sgrad.signature.call import Call

# Makes a transform, given its `wrt`.
Maker = Callable[[Wrt], Transform]


class Function(Wrapper):
    """What `differentiate` and every transform give. Call it as you would the original."""

    def __init__(
        self, derivation: Derivation, options: Options, maker: Maker | None = None
    ) -> None:
        self._derivation, self._options, self._maker = derivation, options, maker
        self._start_afresh()
        plain: Any = derivation
        while not isinstance(plain, Plain):
            plain = plain.inner
        self._origin = plain.function
        self._bound: dict[str, Any] = {}  # For a method: its instance, as a keyword argument.
        self.__name__ = self.__qualname__ = derivation.name
        self.__signature__ = derivation.parameters.signature
        if isinstance(derivation, Plain):
            functools.update_wrapper(self, derivation.function, updated=())

    def _start_afresh(self) -> None:
        derivation = self._derivation
        self._dispatcher = Dispatcher(self._compile, derivation.name, derivation.parameters.name)
        self._fast_path: FastPath = no_fast_path
        self._into: FastPath = no_fast_path
        self._related: dict[Any, Function] = {}  # Derivatives, and the same function as a method.

    def __getstate__(self) -> dict[str, Any]:
        compiled = "_dispatcher", "_fast_path", "_into", "_related"
        return {name: each for name, each in vars(self).items() if name not in compiled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    def __reduce__(self) -> tuple[Any, ...]:
        from s2sgrad.api import pickling

        return pickling.loads, pickling.dumps(self)

    def __copy__(self) -> Function:
        """The copy shares the compiled code."""
        other = object.__new__(Function)
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        return self._binding(copy.deepcopy(self._bound, memo))

    def __repr__(self) -> str:
        return f"<s2sgrad.Function {self.__name__}{self.__signature__}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if not kwargs and (result := self._fast_path(args)) is not NotImplemented:
                return result
            call, arguments, target = self._encoded(args, kwargs)
            result, executable = self._dispatcher.run(call, arguments, target)
        except UnsupportedError as refusal:
            raise self._located(refusal) from None
        if kwargs or self._bound:
            self._fast_path = no_fast_path
        else:
            self._fast_path = self._fast_path_for(executable, call, len(args))
        return result

    def _fast_path_for(
        self, executable: Executable, call: Call, count: int, into: Any = None
    ) -> FastPath:
        origin = self._origin if count < len(call.arguments) else None
        same_shapes = self._derivation.checks_shapes
        return self._dispatcher.fast_path(executable, call, count, same_shapes, into, origin)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or self._bound:
            return self
        if not isinstance(self._derivation, Plain):
            return MethodType(self, instance)
        if MethodType not in self._related:
            self._related[MethodType] = Function(
                Plain(self._derivation.function, is_method=True), self._options
            )
        return self._related[MethodType]._binding({INSTANCE: instance})

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The module that runs for such arguments. With none: for the latest call."""
        executable, values = self._inspected(args, kwargs)
        with self._locating():
            return Listing(executable.source(values))

    def ir(self, /, *args: Any, **kwargs: Any) -> str:
        """The optimised IR for such arguments. With none: for the latest call."""
        return Listing(self._inspected(args, kwargs)[0].ir())

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What such a call stores, recomputes, copies and runs in parallel, by line.

        It ends with the latest compilations: why each was needed, and where its time went.
        """
        with self._locating():
            _, executable, values = self._find(args, kwargs)
            return Listing(f"{executable.explain(values)}\n\n{self._dispatcher.history}")

    def into(self, buffer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The result of a call, in which `buffer` has been filled and stands for the gradient."""
        if not kwargs and (result := self._into((buffer, *args))) is not NotImplemented:
            return result
        place = gradient_place(self._derivation)
        result = filled(self(*args, **kwargs), place, buffer)
        if not (kwargs or self._bound):
            call, executable, _ = self._find(args, kwargs)
            self._into = self._fast_path_for(executable, call, len(args), (place, buffer))
        return result

    def export(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Write a module that defines this function for such arguments, and needs no s2sgrad."""
        from s2sgrad.deploy.export.module import exported

        origin = self._derivation.location
        if origin and os.path.realpath(origin.file) == os.path.realpath(path):
            raise ValueError(
                f"{os.fspath(path)} holds the function's own source: choose another file"
            )
        if is_imported_source(path):
            raise ValueError(f"{os.fspath(path)} is source that was imported: choose another file")
        with self._locating():
            text = exported(self._frozen(args, kwargs, Purpose("an exported module")), self._bound)
        with replacing(path) as file:
            file.write(text.encode())

    def build_cubins(
        self,
        folder: str | os.PathLike[str],
        architectures: str | Sequence[str],
        /,
        *args: Any,
        **kwargs: Any,
    ) -> list[Path]:
        """Compile the CUDA kernels of such a call into a folder, for `S2SGRAD_CUBINS` to name."""
        from s2sgrad.backends.cuda.cubins import write_cubins
        from s2sgrad.backends.cuda.recording import copy_arrays

        with self._locating():
            _, executable, values = self.with_options(target="cuda")._find(args, kwargs)
            compiled = (
                executable.specializations.compiled(values, guarded) for guarded in (False, True)
            )
            kernels = [copy_arrays, *(x for each in compiled for x in each.device_kernels())]
        wanted = [architectures] if isinstance(architectures, str) else architectures
        return write_cubins(kernels, wanted, Path(folder), cache=self._options.cache)

    def cfunc(self, /, *args: Any, **kwargs: Any) -> Any:
        """A Numba `cfunc` that takes such `args`. Keywords and defaults are compiled in."""
        from s2sgrad.deploy.c_function import c_function

        with self._locating():
            frozen = self._frozen(args, kwargs, Purpose("a C function", is_native=True))
            return c_function(frozen, range(len(args)))

    @property
    def _numba_type_(self) -> Any:
        from s2sgrad.api import numba_type

        return numba_type.FunctionType(self)

    @makes_wrappers
    def with_options(self, **options: Any) -> Function:
        """A copy with other options. On a derivative, `wrt` changes what it is taken by."""
        changed = self._options.changed(**options)
        if "wrt" in options and self._maker is not None:
            return _derived(self._maker, changed)._binding(self._bound)
        for name in options.keys() & {"wrt", "outputs", "static"}:
            self._derivation.parameters.keys(getattr(changed, name), name)
        return Function(self._derivation, changed, self._maker)._binding(self._bound)

    @property
    def grad(self) -> Function:
        """Its gradient, as from `s2sgrad.grad`."""
        return self._transformed(Grad)

    @property
    def value_and_grad(self) -> Function:
        """Its value and gradient, as from `s2sgrad.value_and_grad`."""
        return self._transformed(ValueAndGrad)

    @property
    def jvp(self) -> Function:
        """Its forward mode, as from `s2sgrad.jvp`."""
        return self._transformed(Jvp)

    @property
    def vjp(self) -> Function:
        """Its reverse mode, as from `s2sgrad.vjp`."""
        return self._transformed(Vjp)

    @property
    def hvp(self) -> Function:
        """Its Hessian-vector product, as from `s2sgrad.hvp`."""
        return self._transformed(Hvp)

    @property
    def jacobian(self) -> Function:
        """Its Jacobian, as from `s2sgrad.jacobian`."""
        return self._transformed(Jacobian)

    @property
    def hessian(self) -> Function:
        """Its Hessian, as from `s2sgrad.hessian`."""
        return self._transformed(Hessian)

    def _transformed(self, kind: type[Transform]) -> Function:
        if kind not in self._related:
            self._related.setdefault(
                kind, _derived(functools.partial(kind, self._derivation), self._options)
            )
        return self._related[kind]._binding(self._bound)

    def _binding(self, bound: dict[str, Any]) -> Function:
        """Binds a method to an instance. The result shares the compiled code."""
        if not bound:
            return self
        method = copy.copy(self)
        method._bound, method._fast_path, method._into = bound, no_fast_path, no_fast_path
        kept = [each for name, each in self.__signature__.parameters.items() if name not in bound]
        method.__signature__ = self.__signature__.replace(parameters=kept)
        return method

    def _guessing(self) -> Function:
        """Returns a copy that only tells the types of results. See `Profile.guesses_results`."""
        other = Function(self._derivation, self._options)._binding(self._bound)
        other._dispatcher._profile.guesses_results = True
        return other

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        return self._derivation.parameters.bind(args, self._bound | kwargs, self._origin)

    def _find(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Call, Executable, list[Any]]:
        call, arguments, target = self._encoded(args, kwargs)
        return call, *self._dispatcher.find(call, arguments, target)

    def _encoded(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Call, Arguments, str]:
        call, arguments = self._derivation.call_with(self._bind(args, kwargs))
        return call, arguments, self._options.resolved_target(call.is_on_device)

    def _inspected(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Executable, list[Any] | None]:
        if not args and not kwargs and self._dispatcher.latest is not None:
            return self._dispatcher.latest, None
        try:
            with self._locating():
                return self._find(args, kwargs)[1:]
        except TypeError:
            if args or kwargs:
                raise
            raise TypeError(
                f"{self.__name__} has not been called yet: pass example arguments"
            ) from None

    def _compile(
        self, specs: Arguments, call: Call, compilation: Compilation, target: str, **settings: Any
    ) -> Executable:
        settings |= {"auxiliary": auxiliary, "interpreter": Interpreter}
        chosen = Settings(self._options, target=target, call=call, **settings)
        return compile_derivation(self._derivation, specs, chosen, target, compilation)

    def _translate(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        derivation, options = self._derivation, self._options
        if isinstance(derivation, Plain):
            given: dict[Any, Any] = dict(enumerate(args))
            given |= self._bind(args, kwargs) if options.outputs != () else self._bound | kwargs
            arguments = {derivation.place(key): each for key, each in given.items()}
            return tracer.call(derivation.function, arguments, derivation.places(options.outputs))
        specs = derivation.prepare(self._bind(args, kwargs), tracer)
        return tracer.apply(specs, functools.partial(inner_derivative, derivation, specs, options))

    def _frozen(self, args: tuple[Any, ...], kwargs: dict[str, Any], purpose: Purpose) -> Frozen:
        return freeze(self._derivation, self._options, self._bind(args, kwargs), purpose)

    @contextlib.contextmanager
    def _locating(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as refusal:
            raise self._located(refusal) from None

    def _located(self, refusal: UnsupportedError) -> UnsupportedError:
        refusal.location = refusal.location or self._derivation.location
        return refusal.with_traceback(None)


def as_function(f: Callable[..., Any]) -> Function:
    if isinstance(f, Function):
        return f
    if not callable(f):
        raise TypeError(f"a function is needed, not {f!r}")
    if isinstance(f, MethodType) and isinstance(f.__func__, FunctionType):
        return Function(Plain(f.__func__, is_method=True), Options())._binding(
            {INSTANCE: f.__self__}
        )
    return Function(Plain(f), Options())


def derive(
    f: Function, kind: Callable[..., Transform], wrt: Wrt | None = None, **extra: Any
) -> Function:
    options = f._options if wrt is None else f._options.changed(wrt=wrt)
    return _derived(functools.partial(kind, f._derivation, **extra), options)._binding(f._bound)


def _derived(maker: Maker, options: Options) -> Function:
    transform = maker(options.wrt)
    return Function(transform, options.changed(wrt=transform.inherited_wrt()), maker)
