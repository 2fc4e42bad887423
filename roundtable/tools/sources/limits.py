"""Bounds on what is read as a source. docs/sources.md lists them."""

from roundtable.domain.limits import SOURCE_BYTES

MB = 1_000_000

FILE_BYTES = SOURCE_BYTES
TEXT_CHARS = 10_000_000
LINE_CHARS = 1_000_000
PDF_PAGES = 10_000
IMAGE_PIXELS = 100_000_000

# For what a model is shown. In base64 these are under 5 MB and 20 MB, the lowest limits that a provider states.
PICTURE_BYTES = 3_500_000
ALL_PICTURES_BYTES = 14 * MB

# For the process that parses one PDF, HTML, docx or xlsx file.
MEMORY_BYTES = 1_500 * MB
BASE_SECONDS = 10.0
SECONDS_PER_MB = 30.0
MAX_SECONDS = 180.0
# For the process that reads one page by OCR. Its threads set aside far more memory than they use.
OCR_MEMORY_BYTES = 8_000 * MB
OCR_SECONDS = 180.0

# For all the sources of one run.
TOTAL_BYTES = 250 * MB
WARNINGS = 20
