"""Abstract values: what an expression evaluates to during translation."""
