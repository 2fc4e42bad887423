"""Working unattended: the queue, a worker's shift, and recovery."""
