"""Files as people save them, read alike for batches and for sources."""
