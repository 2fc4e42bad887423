"""Storing runs, driving them and reading them. `engine.py` is the way in, and docs/architecture.md has the map."""
