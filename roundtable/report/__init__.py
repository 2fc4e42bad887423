"""Runs and batches as documents to read or pass on. Nothing here touches the store or a model."""
