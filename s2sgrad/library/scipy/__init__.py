"""SciPy. Each module is named for the subpackage that it covers, and is loaded only after it."""
