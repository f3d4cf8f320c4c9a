"""A frozen function as code that others call: Numba, C, or Python without this package."""
