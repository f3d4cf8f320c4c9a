"""A typed, structured SSA form in which arrays are values."""
