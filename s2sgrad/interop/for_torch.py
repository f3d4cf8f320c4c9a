"""Makes an `Operation` a PyTorch function. Each rule applies another, so every order exists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from s2sgrad.api.function import Function
from s2sgrad.core.device_arrays import dtype_of
from s2sgrad.interop.operations import Calls, Operation, Positions


def wrapped(function: Function) -> Callable[..., Any]:
    return Calls(function, torch.is_tensor).as_function(_call)


def _call(calls: Calls, /, *args: Any, **kwargs: Any) -> Any:
    prepared = calls.prepare(args, kwargs, _example)
    wanted = [each.requires_grad and torch.is_grad_enabled() for each in prepared.arrays]
    operation = prepared.operation.with_own_arrays() if any(wanted) else prepared.operation
    run = _Run(operation, tuple(k for k, each in enumerate(wanted) if each))
    return prepared.rebuilt(_Apply.apply(run, *prepared.arrays))


def _example(tensor: Any) -> Any:
    """Inside PyTorch's own transforms, a tensor has no memory to read."""
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return np.broadcast_to(np.ones((), dtype_of(tensor)), tensor.shape)
    return _array(tensor)


def _array(tensor: Any) -> Any:
    dtype_of(tensor)
    tensor = tensor.detach().resolve_neg()
    return tensor if tensor.is_cuda else tensor.numpy()


@dataclass
class _Run:
    operation: Operation
    active: Positions = ()  # If there are any, the run keeps a pullback by these operands.
    pullback: Any = None
    # Gives the same results as the operation, from what an earlier run left.
    replay: Callable[[Sequence[Any]], Any] | None = None


class _Apply(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(run: _Run, *tensors: Any) -> Any:
        arrays = list(map(_array, tensors))
        if run.active:
            outputs, run.pullback = run.operation.with_pullback(run.active, arrays)
        else:
            outputs = (run.replay or run.operation)(arrays)
        return tuple(x if torch.is_tensor(x) else torch.from_numpy(np.asarray(x)) for x in outputs)

    @staticmethod
    def setup_context(context: Any, inputs: Any, outputs: Any) -> None:
        context.run, *tensors = inputs
        operation = context.run.operation
        if operation.expected is None and (
            operation.traits.learns or any(context.needs_input_grad)
        ):
            context.run.operation = operation.expecting(operation.traits.stamp())
        context.is_float = [each.is_floating_point() for each in outputs]
        context.mark_non_differentiable(*(x for x in outputs if not x.is_floating_point()))
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> Any:
        run, tensors = context.run, context.saved_tensors
        active = tuple(k for k, each in enumerate(context.needs_input_grad[1:]) if each)
        following = _Run(run.operation.pulled(active, context.is_float))
        if run.pullback is not None and active == run.active:

            def pull_back(arrays: Sequence[Any]) -> Any:
                seeds = iter(arrays[len(tensors) :])
                return run.pullback(tuple(next(seeds) if x else None for x in context.is_float))

            following.replay = pull_back
        else:
            run.operation.traits.refuse_if_random("this use of PyTorch")
        seeds = [each for each, wanted in zip(cotangents, context.is_float, strict=True) if wanted]
        gradients = dict(zip(active, _Apply.apply(following, *tensors, *seeds), strict=True))
        return None, *map(gradients.get, range(len(tensors)))

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> Any:
        operation, tensors = context.run.operation, context.saved_tensors
        operation.traits.refuse_if_stateful("forward mode")
        moving = [
            dx is not None and x.is_floating_point()
            for x, dx in zip(tensors, tangents, strict=True)
        ]
        active = tuple(k for k, each in enumerate(moving) if each)
        results = _Apply.apply(
            _Run(operation.pushed(active)), *tensors, *(tangents[k] for k in active)
        )
        return tuple(
            x if wanted else None for x, wanted in zip(results, context.is_float, strict=True)
        )

    @staticmethod
    def vmap(_: Any, axes: Any, run: _Run, *tensors: Any) -> Any:
        run.operation.traits.refuse_if_random("vmap")
        outputs = _Apply.apply(_Run(run.operation.batched(axes[1:])), *tensors)
        return outputs, (0,) * len(outputs)
