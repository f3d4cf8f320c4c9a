"""Wraps a function as an operation that PyTorch or JAX can differentiate."""

from collections.abc import Callable
from typing import Any

from s2sgrad.api.function import as_function
from s2sgrad.core.packages import required

__all__ = ["to_jax", "to_torch"]


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` on tensors. It has derivatives of every order, in both modes, by all of them."""
    required("torch", "torch")
    from s2sgrad.interop import for_torch

    return for_torch.wrapped(as_function(f))


def to_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` on JAX's arrays. It works under `jit`, `vmap` and derivatives of every order."""
    required("jax", "jax")
    from s2sgrad.interop import for_jax

    return for_jax.wrapped(as_function(f))
