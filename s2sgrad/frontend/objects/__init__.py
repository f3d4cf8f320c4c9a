"""Lists, dicts and instances, and the operations that apply to anything."""
