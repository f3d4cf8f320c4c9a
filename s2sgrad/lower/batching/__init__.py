"""Runs the iterations of an outer loop side by side, so that they fill vector lanes."""
