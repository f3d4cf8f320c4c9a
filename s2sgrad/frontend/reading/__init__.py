"""From a function object to its syntax tree."""
