"""A row of arguments for each library function."""
