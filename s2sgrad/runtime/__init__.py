"""Runs emitted source: loading it, passing arguments, and choosing among compilations."""
