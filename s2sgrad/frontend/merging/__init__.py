"""Merges abstract states where control flow joins, with an SSA phi for each value that differs.

if c: y = 2 * x
else: y = None    ->    y = Maybe(present=phi(True, False), value=phi(2 * x, unused), None)
"""
