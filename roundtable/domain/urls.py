"""Reading URLs without the libraries that open them, which are slow to import."""

import re

# Up to the last "@", since a password that was not escaped may hold any character.
_AFTER_USER = re.compile(r"(://[^:/]*):.*@", re.DOTALL)
_IN_QUERY = re.compile(r"(?<=[?&])\w*password=[^&]*(&|$)", re.IGNORECASE)


def without_password(text: str) -> str:
    """Remove the password from a URL, or from a message about one."""
    if "://" not in text:
        return text
    text, found = _IN_QUERY.subn("", text)
    return _AFTER_USER.sub(r"\1@", text.rstrip("?&") if found else text)


def sqlite_file(db: str) -> str:
    """The file that a path or an SQLite URL names. Empty for any other URL."""
    if "://" not in db:
        return db
    return db.partition(":///")[2].partition("?")[0] if db.startswith("sqlite") else ""
