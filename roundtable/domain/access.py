"""Who is calling a server. docs/access.md says what each role and grant allows."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from roundtable.domain.fields import Name

Role = Literal["user", "operator", "service", "admin"]
Grant = Literal["users:act", "runs:resume"]

LOCAL_USER = "local"
DEFAULT_TENANT = "default"


class Principal(BaseModel, frozen=True, extra="forbid"):
    user_id: Name
    tenant_id: Name = DEFAULT_TENANT
    role: Role = "user"
    grants: tuple[Grant, ...] = ()
    # The service that acts for this user, if one does.
    via: Name | None = None

    @property
    def oversees(self) -> bool:
        """Whether it sees all of its tenant's runs."""
        return self.role in ("operator", "admin")

    def may(self, grant: Grant) -> bool:
        return self.role == "admin" or (self.role == "service" and grant in self.grants)


class Key(BaseModel):
    """An API key or a browser's login, without its secret."""

    id: str
    kind: Literal["key", "token", "login", "link"]
    name: str | None
    user_id: str
    tenant_id: str
    role: Role
    grants: list[Grant]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class NewKey(Key):
    """`key` is the secret. Only its hash is stored, so it is shown this once."""

    key: str
