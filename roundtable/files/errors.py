"""What the readers raise."""


class UnreadableError(Exception):
    """A file gives no text. The message is a clause that can follow the file's name."""
