"""Translates branches, loops, jumps, exceptions and recursion to structured regions."""
