"""The wrapper that `vmap` compiles: it binds the arguments, and maps the function over them."""

from inspect import Parameter
from typing import Any

from s2sgrad.api.function import Function
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.calling.inner_derivatives import Tracer
from s2sgrad.frontend.calling.vmap import map_over


class Omitted:
    """Stands for a default, which is never mapped over."""


class Mapped(Wrapper):
    def __init__(self, function: Function, in_axes: Any) -> None:
        are_axes = all(each is None or type(each) is int for each in leaves(in_axes))
        if not are_axes or isinstance(in_axes, dict):
            raise TypeError(
                "in_axes takes an axis, or a tuple with an axis or None for each argument, "
                f"not {in_axes!r}"
            )
        self.function, self.in_axes = function, in_axes
        self.__name__, signature = f"{function.__name__}_vmap", function.__signature__
        self.__signature__ = signature.replace(
            parameters=[
                each if each.default is Parameter.empty else each.replace(default=Omitted)
                for each in signature.parameters.values()
            ]
        )

    def _translate(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        parameters = list(self.__signature__.parameters.values())
        named = [each.name for each in parameters if each.kind <= Parameter.POSITIONAL_OR_KEYWORD]
        names = [*named, *(f"argument {k}" for k in range(len(named), len(args)))][: len(args)]
        given = {
            k: x
            for k, x in zip([*names, *kwargs], [*args, *kwargs.values()], strict=True)
            if x is not Omitted
        }
        # Past a default, arguments have to go by name.
        count = next((k for k, each in enumerate(args) if each is Omitted), len(args))
        axes = dict.fromkeys(given, self.in_axes)
        if isinstance(self.in_axes, tuple | list):
            order = list(dict.fromkeys([*names, *named, *kwargs]))
            if not max(map(order.index, given), default=-1) < len(self.in_axes) <= len(order):
                message = f"in_axes has {len(self.in_axes)} entries, for {len(given)} arguments"
                tracer.cx.fail(ValueError, message)
            axes = dict(zip(order, self.in_axes, strict=False))

        def call(rows: list[Any]) -> Any:
            keywords = dict(zip(list(given)[count:], rows[count:], strict=True))
            return tracer.cx.call(self.function, *rows[:count], **keywords)

        return map_over(tracer.cx, call, [(each, name, axes[name]) for name, each in given.items()])
