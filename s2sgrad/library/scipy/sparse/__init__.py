"""Matrices that are compressed by rows or by columns."""
