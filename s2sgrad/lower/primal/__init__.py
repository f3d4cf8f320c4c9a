"""Restates a function for `cpu` before it is differentiated, so that its adjoint is quick too."""
