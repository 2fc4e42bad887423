"""Exit statuses. A signal adds its number to 128, as in a shell."""

DONE = 0
FAILED = 1
BAD_INPUT = 2
WAITING = 3
SIGNALLED = 128
