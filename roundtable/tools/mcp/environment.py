"""What a server gets from this process's environment, and how that is kept out of what it says."""

import os
import re
import shutil
from pathlib import Path

from roundtable.domain.text import clean_text
from roundtable.domain.tooling import McpServer

_KEY_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)


def variables(config: McpServer) -> dict[str, str]:
    """What a command gets on top of the SDK's few defaults."""
    return config.env | {name: os.environ[name] for name in config.pass_env if name in os.environ}


def find_command(config: McpServer) -> str | None:
    """The program's full path, looked up with the folder and the PATH that it will run with."""
    command = config.command or ""
    if Path(command).name != command:
        command = str((config.cwd or Path()).absolute() / command)
    found = shutil.which(command, path=variables(config).get("PATH"))
    return found and str(Path(found).absolute())


def logins_folder() -> Path:
    if folder := os.environ.get("ROUNDTABLE_LOGINS"):
        return Path(folder).expanduser().absolute()
    from platformdirs import user_state_path

    return user_state_path("roundtable", appauthor=False).absolute() / "logins"


class Secrets:
    """The values that one server was trusted with, and may repeat."""

    def __init__(self, config: McpServer) -> None:
        self._passed = {name: os.environ.get(name, "") for name in config.pass_env}
        self._keys = {value for name, value in self._passed.items() if _KEY_NAME.search(name)}

    def add(self, key: str) -> None:
        self._keys.add(key)

    def hide_keys(self, text: str) -> str:
        """Hide the keys only. This is for results, in which a passed folder or region has to stay readable."""
        return _hide(text, self._keys)

    def hide_all(self, text: str) -> str:
        """Hide every passed value. This is for errors, which may quote an address with a password in it."""
        return _hide(text, {*self._keys, *self._passed.values()})


def _hide(text: str, values: set[str]) -> str:
    for value in sorted(map(str.strip, values), key=len, reverse=True):
        if len(value) > 4:  # Replacing a shorter one would mangle ordinary words.
            text = text.replace(value, "[secret]")
    return clean_text(text)
