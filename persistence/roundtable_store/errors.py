"""What the store raises in place of its drivers' errors."""

from sqlalchemy.exc import SQLAlchemyError


class StoreError(Exception):
    """The store could not do it, and changed nothing. `code` is one of Roundtable's error codes."""

    def __init__(self, message: str, code: str = "storage_error") -> None:
        super().__init__(message)
        self.code = code


class LeaseLostError(StoreError):
    """The run was cancelled, or has a newer owner."""

    def __init__(self) -> None:
        super().__init__("This process no longer owns the run.", "lease_lost")


_ADVICE = {
    "SQLITE_FULL": "the disk is full. Free some space, then resume",
    "SQLITE_IOERR": "the disk refused a read or a write, and may be full. Check it, then resume",
    "SQLITE_READONLY": "the file or its folder is read-only. Allow writing, or choose another place",
    "SQLITE_CANTOPEN": "the file cannot be opened. Check that it and its folder are not read-only",
    "SQLITE_NOTADB": "the file is not a Roundtable database. Choose another path",
    "SQLITE_CORRUPT": "the file is damaged. Restore it from a backup",
    "SQLITE_BUSY": "another program has kept it locked. Close that program, then resume",
}


def sqlite_code(error: BaseException) -> str:
    """SQLite's primary result code, such as SQLITE_BUSY, or "" for another kind of error."""
    name: str = getattr(getattr(error, "orig", None), "sqlite_errorname", "")
    return "_".join(name.split("_")[:2])


def translate(error: Exception, database: str | None) -> Exception:
    if not isinstance(error, SQLAlchemyError):
        return error
    # SQLAlchemy's own message would repeat the statement's parameters, which are users' text.
    cause = _ADVICE.get(sqlite_code(error)) or str(getattr(error, "orig", None) or error)
    translated = StoreError(f"Cannot use the database {database}: {cause}.")
    translated.__cause__ = error
    return translated
