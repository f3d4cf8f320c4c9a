"""Resolves each call to inlining, an intrinsic, the library, a transform or a call to Python."""
