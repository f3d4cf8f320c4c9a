"""SciPy's special functions, by family. The frontend finds each by the name of its ufunc."""

from s2sgrad.primitives.special import bessel, errors, gammas, hypergeometric, logarithms

__all__ = ["bessel", "errors", "gammas", "hypergeometric", "logarithms"]
