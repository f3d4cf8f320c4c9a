"""Passes that choose which loops become kernels, and how threads share them."""
