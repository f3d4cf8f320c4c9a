"""Writes a frozen function as one module that needs no s2sgrad."""
