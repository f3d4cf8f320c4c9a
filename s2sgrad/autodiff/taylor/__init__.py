"""Taylor mode: every value that varies gets a table of its coefficients 1 to n, on a first axis.

The value itself stays apart, so branches, checks and indices run as before. All recurrences come
from the primitives' first-order rules, and loop over the order, so the code does not grow with it.
"""
