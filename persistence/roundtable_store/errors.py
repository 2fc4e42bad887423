"""What the store raises in place of its drivers' errors."""

from sqlalchemy import URL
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
    "53100": "the server's disk is full. Free some space, then resume",
    "55P03": "another connection has kept a row locked. End that connection, then resume",
    "3D000": "the server has no such database. Create it first, as with createdb",
}

# What SQLite says where a quota or a limit on a file's size, and not the disk itself, has no room.
_FAILED_TO_GROW = ("SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
# PostgreSQL's codes for a server that is stopping, starting, full, no longer the primary, or that hung up on us.
_AWAY = ("08", "57P01", "57P02", "57P03", "57P05", "53300", "25006", "25P03")
# A row that came or went under a foreign key, a duplicate key, a serialization failure and a deadlock.
_RACES = ("23503", "23505", "40001", "40P01")


def sqlite_code(error: BaseException) -> str:
    """SQLite's primary result code, such as SQLITE_BUSY, or "" for another kind of error."""
    return "_".join(_sqlite_name(error).split("_")[:2])


def is_from_database(error: BaseException) -> bool:
    # While it connects, asyncpg raises its own errors, and those of the socket.
    return isinstance(error, SQLAlchemyError | OSError) or type(error).__module__.startswith("asyncpg")


def is_outage(error: BaseException) -> bool:
    """Whether the connection is gone, and a new one may do."""
    lost = isinstance(error, OSError) or getattr(error, "connection_invalidated", False)
    # So asyncpg refuses a statement if the server's last words have come, but not yet the end of the connection.
    is_ending = str(getattr(error, "orig", None) or error).startswith("cannot switch to state")
    return lost or is_ending or _sqlstate(error).startswith(_AWAY)


def is_race(error: BaseException) -> bool:
    """Whether another transaction got there first, so that a second try would see what that one did."""
    return _sqlstate(error) in _RACES


def name_of(url: URL) -> str:
    """The database in a message, with no password."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    host = url.host or str(url.query.get("host", ""))
    if "," in host:
        return f"postgresql://{f'{url.username}@' if url.username else ''}{host}/{url.database or ''}"
    return URL.create("postgresql", url.username, None, url.host, url.port, url.database).render_as_string()


def translate(error: Exception, url: URL) -> Exception:
    if not is_from_database(error):
        return error
    # SQLAlchemy's own message would repeat the statement's parameters, which are users' text. So would a DETAIL.
    said = str(getattr(error, "orig", None) or error).partition("\nDETAIL")[0].rstrip(".") or type(error).__name__
    if is_outage(error):
        said = f"the server cannot be reached ({said}). Check that it is up"
    kind = sqlite_code(error) or _sqlstate(error)
    is_full = kind in ("SQLITE_FULL", "53100") or _sqlite_name(error) in _FAILED_TO_GROW
    message = f"Cannot use the database {name_of(url)}: {_ADVICE.get(kind, said)}."
    translated = StoreError(message, "disk_full") if is_full else StoreError(message)
    translated.__cause__ = error
    return translated


def _sqlite_name(error: BaseException) -> str:
    return getattr(getattr(error, "orig", None), "sqlite_errorname", "")


def _sqlstate(error: BaseException) -> str:
    return getattr(getattr(error, "orig", None) or error, "sqlstate", None) or ""
