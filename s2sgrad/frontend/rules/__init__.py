"""Translates code whose derivative is not that of its body: custom rules, roots and integrals."""
