"""Source for the `cuda` target, and the devices that run it."""
