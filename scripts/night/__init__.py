"""What scripts/chaos --night runs: one batch, three providers, and all that goes wrong before morning."""
