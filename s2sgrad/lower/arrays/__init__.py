"""Passes that turn whole-array operations into fused loops and library calls."""
