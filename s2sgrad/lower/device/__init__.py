"""Lowering for the `cuda` target: loop nests to kernels, and the rest to host code."""
