"""Lowered IR as Python source, and the support code that this source imports."""
