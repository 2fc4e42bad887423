"""Spans and log records. Nothing here imports OpenTelemetry until someone has configured it."""
