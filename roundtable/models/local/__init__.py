"""Models that run in this process, through llama.cpp."""

PARALLEL_REQUESTS = 4
