"""Finds what Numba would run for a call. Numba is imported only once an object of its is met."""
