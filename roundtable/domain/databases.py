"""What a database's name says, without the store, which is slow to import."""


def sqlite_file(db: str) -> str:
    """The file that a path or an SQLite URL names. Empty for any other URL."""
    if "://" not in db:
        return db
    return db.partition(":///")[2].partition("?")[0] if db.startswith("sqlite") else ""
