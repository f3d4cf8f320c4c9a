"""Outlines the scheduled loops as kernels, and builds their launches."""
