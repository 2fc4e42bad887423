"""The keys under which a file's text is stored: the hash of the file, and an ending that says how it was read.

A file that is read better than before gets a new key, so the runs that were given its old text keep that. Batches
and request ids go by the hash alone, so that reading a file anew makes no work to pay for again.
"""

# Raise it when a reader's text changes. Text without an ending is from the first readers.
READ = ".3"
PARTLY_BY_OCR = f"{READ}.ocr"
WHOLLY_BY_OCR = f"{READ}.scan"


def file_digest(digest: str) -> str:
    """The hash of the file that a stored text was read from."""
    return digest.partition(".")[0]


def readings(digest: str) -> list[str]:
    """The keys under which today's readers may have stored this file, the fullest first."""
    return [file_digest(digest) + ending for ending in (WHOLLY_BY_OCR, PARTLY_BY_OCR, READ)]
