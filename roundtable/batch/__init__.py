"""Batches: a sheet of tasks in, a sheet of answers out."""
