"""Finds, desugars and analyses the syntax tree of a function."""
