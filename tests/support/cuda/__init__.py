"""Kernels, workloads and a stand-in device for the tests of `cuda`."""
