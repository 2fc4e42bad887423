"""Alembic migrations. Alembic is slow to import, so it loads only when a database is not up to date."""

from pathlib import Path

from sqlalchemy import Connection

FOLDER = Path(__file__).parent


def known_revisions() -> list[str]:
    """Newest first."""
    from alembic.script import ScriptDirectory

    return [script.revision for script in ScriptDirectory(FOLDER).walk_revisions()]


def upgrade(db: Connection) -> None:
    """Bring the database up to date, inside the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
