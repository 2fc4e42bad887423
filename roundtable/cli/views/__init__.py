"""How runs, pauses and events look. Nothing here calls the library."""
