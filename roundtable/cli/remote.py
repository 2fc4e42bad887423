"""The server that --url names. Its key comes only from the environment, so no list of processes shows it."""

import os
from typing import TYPE_CHECKING

from roundtable.cli.options import Options
from roundtable.domain.errors import InvalidInputError

if TYPE_CHECKING:
    from roundtable.client import RemoteRoundtable


def remote(options: Options) -> "RemoteRoundtable | None":
    """None if the command is for a database."""
    is_local = options.db is not None or options.app is not None
    if is_local and options.url is not None:
        raise InvalidInputError("A server has its own database and models. Give --url without --db and --app.")
    if not is_local and options.url is None and os.environ.get("ROUNDTABLE_URL") and options.chosen_db:
        raise InvalidInputError("Both ROUNDTABLE_URL and ROUNDTABLE_DB are set. Choose one with --url or --db.")
    if (url := options.chosen_url) is None:
        return None
    if not (key := os.environ.get("ROUNDTABLE_API_KEY")):
        advice = "On the server, `roundtable keys create --user NAME --db FILE` makes one."
        raise InvalidInputError(f"Set ROUNDTABLE_API_KEY to a key for this server. {advice}", code="missing_key")
    from roundtable.client import RemoteRoundtable  # Slow to import, and --help has no need of it.

    return RemoteRoundtable(url, api_key=key)


def is_remote(rt: object) -> bool:
    from roundtable.client import RemoteRoundtable

    return isinstance(rt, RemoteRoundtable)
