"""What `user_id` and `tenant_id` mean, when a key says who is calling."""

from roundtable.client.link import Link
from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.errors import ForbiddenError


class _Me(Principal, frozen=True, extra="ignore"):
    pass


async def is_own_tenant(link: Link, tenant_id: str | None) -> bool:
    return tenant_id is None or inputs.text("tenant_id", tenant_id) == (await link.get(_Me, "me")).tenant_id


async def require_tenant(link: Link, tenant_id: str | None) -> None:
    if not await is_own_tenant(link, tenant_id):
        raise ForbiddenError("A key works only in its own tenant. Use a key of that one.")


async def seeing(link: Link, user_id: str | None) -> Link:
    """To list a user's runs. An operator sees them as they are, and a service only by acting for that user."""
    if user_id is None or link.user_id is not None:
        return link
    me = await link.get(_Me, "me")
    return link.acting_for(user_id) if me.may("users:act") and not me.oversees else link
