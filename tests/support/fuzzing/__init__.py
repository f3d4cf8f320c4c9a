"""Generators of random programs, and the judges of their results."""
