"""Roundtable store."""
