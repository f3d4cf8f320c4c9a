"""Checks of whole programs and of tables of known values."""
