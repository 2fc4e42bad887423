"""Bounds on what a caller may send. docs/limits.md lists them."""

TASK_CHARS = 1_000_000
ANSWER_CHARS = 100_000
METADATA_CHARS = 65_536
NAME_CHARS = 255
TABLE_BYTES = 1_000_000
SEATS = 100
ROUNDS = 1_000
CLARIFICATIONS = 20
TOOL_CALLS = 1_000
NESTED_TABLES = 5
INTERJECTIONS = 100
STEP_RESULT_CHARS = 10_000_000
PAGE = 10_000
JSON_DEPTH = 64
SOURCE_BYTES = 50_000_000
SOURCE_FILES = 10_000
ATTACHED_PICTURES = 100
# How long a batch waits for a model that fails with passing faults, unless it is told.
PATIENCE_SECONDS = 3600.0
# The highest cap, which stands for none where a number is needed.
NO_CAP = 10**15

# What a server and its clients must agree on.
HTTP_PAGE = 1_000
WAIT_SECONDS = 3600
SCHEMA_CHARS = 65_536
SCHEMA_PARTS = 20_000
SCHEMA_PATTERNS = 20
HEARTBEAT_SECONDS = 10.0
