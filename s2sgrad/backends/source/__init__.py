"""Prints lowered IR as Python source."""
