"""The kinds of value that a table is made of. A table is stored with its runs, so none may hold a secret."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from roundtable.domain import limits
from roundtable.domain.text import clean_text


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _agent_id(value: str) -> str:
    if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", value):
        raise ValueError("use 1 to 64 letters or digits, with '_', '-', '.' or spaces between them")
    return value


def _plain_address(value: str) -> str:
    url = urlsplit(value)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("give an address such as http://127.0.0.1:8080/v1")
    if url.username or url.password or url.query:
        raise ValueError("it must hold no login and no query; name the key's variable in api_key_env")
    return value


def _variable_name(value: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", value):
        raise ValueError("give the name of an environment variable, such as MY_API_KEY, not the key")
    return value


Text = Annotated[str, AfterValidator(clean_text)]
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARS), AfterValidator(clean_text)]
AgentId = Annotated[str, AfterValidator(_agent_id)]
Address = Annotated[Text, AfterValidator(_plain_address)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Seconds = Annotated[float, Field(gt=0, le=1e9, strict=True)]
Count = Annotated[int, Field(ge=1, strict=True)]
