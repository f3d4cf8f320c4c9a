"""Dependence analysis, and the loop transformations that rely on it."""
