"""The cases and workloads of gpu_check.py."""
