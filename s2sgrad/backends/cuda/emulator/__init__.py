"""Runs kernels on the host, for tests without a GPU."""
