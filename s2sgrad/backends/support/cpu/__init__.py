"""What source for the `cpu` target imports: the names in each module's `__all__`."""
