"""Keeping the password in a URL off the screen."""

import re

# Up to the last "@", since a password that was not escaped may hold any character.
_AFTER_USER = re.compile(r"(://[^:/]*):.*@", re.DOTALL)
_IN_QUERY = re.compile(r"(?<=[?&])\w*password=[^&]*(&|$)", re.IGNORECASE)


def without_password(text: str) -> str:
    """A URL that is otherwise the same, or a message about one."""
    if "://" not in text:
        return text
    text, found = _IN_QUERY.subn("", text)
    return _AFTER_USER.sub(r"\1@", text.rstrip("?&") if found else text)
