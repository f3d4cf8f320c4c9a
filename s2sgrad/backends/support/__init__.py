"""The functions that emitted source imports, for each target."""
