"""Calls that only Python can make: where each one runs, and what it may touch."""
