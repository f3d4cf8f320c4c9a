"""Alias analysis: which arrays and objects may be the same, and what a write changes."""
