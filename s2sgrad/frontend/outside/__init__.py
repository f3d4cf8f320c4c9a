"""What crosses between Python and the translated function."""
