"""What source for the `numpy` target imports: the names in each module's `__all__`."""
