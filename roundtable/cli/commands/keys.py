"""Commands for a server's keys."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter
from rich.table import Table

from roundtable.cli import status
from roundtable.cli.opening import opened, opened_here
from roundtable.cli.options import DEFAULTS, HOST, PORT, Id, Options, Out, repeatable
from roundtable.cli.text import one_line, styled
from roundtable.cli.views.wording import local_time
from roundtable.domain.access import DEFAULT_TENANT, LOCAL_USER, Grant, Key, Role

GivenId = Annotated[str, Parameter(metavar="ID")]


async def create(
    *,
    user: GivenId,
    tenant: Id = None,
    role: Role = "user",
    grant: Annotated[list[Grant] | None, repeatable("GRANT")] = None,
    name: Annotated[str | None, Parameter(metavar="TEXT")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Make an API key, and print it. Only its hash is stored.

    Args:
        user: Whose key it is. The command line's own runs belong to "local".
        tenant: The user's tenant, by default "default".
        role: What the key may do.
        grant: For a service key. Repeat it for both.
        name: A note on what the key is for.
    """
    async with opened(options, out, create=True) as rt:
        key = await rt.create_key(user, tenant_id=tenant, role=role, grants=grant or (), name=name)
    out.result(key, styled(key.key))
    if not out.as_json:
        out.note(styled(f"Its id is {key.id}. The key is shown this once.", style="dim"))
    return status.DONE


async def list_keys(*, tenant: Id = None, options: Options = DEFAULTS, out: Out) -> int:
    """List the keys and browser logins.

    Args:
        tenant: Only this tenant's.
    """
    async with opened(options, out) as rt:
        found = await rt.keys(tenant_id=tenant)
    out.result(found, _listing(found) if found else "There are no keys.")
    return status.DONE


async def revoke(key: str, /, *, options: Options = DEFAULTS, out: Out) -> int:
    """End a key, with the tokens and browser logins that came from it.

    Args:
        key: Its id, as the list shows it.
    """
    async with opened(options, out) as rt:
        revoked = await rt.revoke_key(key)
    out.result(revoked, _listing([revoked]))
    return status.DONE


async def link(
    *,
    user: GivenId = LOCAL_USER,
    tenant: GivenId = DEFAULT_TENANT,
    role: Role | None = None,
    at: Annotated[str, Parameter(metavar="URL")] = f"http://{HOST}:{PORT}",
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Print a link that logs a browser in. It works once, within a day.

    Args:
        user: Whom it logs in.
        tenant: The user's tenant.
        role: By default operator for the local user, and user for others.
        at: The server's address.
    """
    from roundtable.runtime.serving.keys import principal
    from roundtable.server.links import login_link

    who = principal(user, tenant, role or ("operator" if user == LOCAL_USER else "user"))
    async with opened_here(options, create=True) as rt:
        url = await login_link(rt, at, who)
    out.result({"login_url": url}, styled(url))
    return status.DONE


def _listing(keys: Sequence[Key]) -> Table:
    table = Table(
        "KEY", "USER", "TENANT", "ROLE", "MADE", "STATE", "NAME", box=None, pad_edge=False, header_style="dim"
    )
    for key in keys:
        name = "a browser's login" if key.kind == "login" else key.name or ""
        words = (key.user_id, key.tenant_id, " ".join([key.role, *key.grants]), local_time(key.created_at))
        state = one_line("revoked", "red") if key.revoked_at else one_line("valid", "green")
        table.add_row(one_line(key.id, "cyan"), *map(one_line, words), state, one_line(name))
    return table
