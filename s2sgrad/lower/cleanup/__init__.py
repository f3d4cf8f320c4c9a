"""Passes that remove what only differentiation and the optimiser needed."""
