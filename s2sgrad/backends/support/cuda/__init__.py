"""What source for the `cuda` target imports."""
