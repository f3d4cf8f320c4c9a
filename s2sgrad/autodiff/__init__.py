"""Derivatives, as passes from IR to IR.

Forward mode is `linearize`. Reverse mode linearizes, transposes the linear part, decides in
`residuals` what to store and what to recompute, and emits the two `sweeps`.
"""
