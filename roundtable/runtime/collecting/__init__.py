"""Sending deferred calls to their providers in batches, and collecting the results."""
