"""Working unattended: taking runs from the queue or from Temporal, and recovering those of lost workers."""
