"""The commands. Their docstrings are their help."""
