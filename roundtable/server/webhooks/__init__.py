"""Telling other systems when a pause opens or closes, and when a run ends."""
