"""Translates what crosses the function's boundary: inputs, outputs and changes to arguments."""
