"""Sources: their text, its search, and the check of quotes against it."""
