"""Lennard-Jones energy of 16,384 atoms, over all pairs."""

from gpu.workloads import pairs_2000

KIND = "loops"
objective, jax_peers = pairs_2000.objective, pairs_2000.jax_peers


def inputs(small=False):
    return pairs_2000.atoms(16 if small else 16384)
