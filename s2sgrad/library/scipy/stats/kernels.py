"""Densities with a power of x or of 1 - x as a factor, which keep their slopes where it is 0."""

from typing import Any

from scipy import special

from s2sgrad.library.scipy.stats.formulas import Formula
from s2sgrad.primitives.special.logarithms import beta_kernel, gamma_kernel


def like_gamma(parts: Formula, name: str = "pdf") -> dict[str, Any]:
    """The density x ** a * exp(c), where `parts` gives x, a and c."""

    def log_density(*arguments: Any) -> Any:
        x, a, c = parts(*arguments)
        return special.xlogy(a, x) + c

    return {f"log{name}": log_density, name: lambda *each: gamma_kernel(*parts(*each))}


def like_beta(parts: Formula, name: str = "pdf") -> dict[str, Any]:
    """The density x ** a * (1 - x) ** b * exp(c), where `parts` gives x, a, b and c."""

    def log_density(*arguments: Any) -> Any:
        x, a, b, c = parts(*arguments)
        return special.xlogy(a, x) + special.xlog1py(b, -x) + c

    return {f"log{name}": log_density, name: lambda *each: beta_kernel(*parts(*each))}
