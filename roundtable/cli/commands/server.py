"""Commands that serve the HTTP API and the web app, and look after its keys."""

import asyncio
from contextlib import suppress
from typing import Annotated

from cyclopts import Group, Parameter
from rich.text import Text

from roundtable.cli.hints import Hints
from roundtable.cli.logs import logging_to
from roundtable.cli.opening import engine_of, opened, opened_here, unopened
from roundtable.cli.options import DEFAULTS, HOST, PORT, Count, Id, Options, Out, given, repeatable
from roundtable.cli.text import one_line, styled
from roundtable.cli.views.layout import listing, local_time
from roundtable.domain.access import DEFAULT_TENANT, LOCAL_USER, Grant, Key, Principal, Role

_GUARDS = Group("Guards", sort_key=0)

GivenId = Annotated[str, Parameter(metavar="ID")]


async def serve(
    *,
    table: Annotated[list[str] | None, repeatable("FILE|NAME")] = None,
    model: Annotated[list[str] | None, repeatable("MODEL")] = None,
    host: Annotated[str, Parameter(metavar="ADDRESS")] = HOST,
    port: Annotated[int, Parameter(metavar="N")] = PORT,
    no_worker: bool = False,
    concurrency: Count = None,
    files: Annotated[str | None, Parameter(metavar="DIR")] = None,
    webhook: Annotated[list[str] | None, repeatable("URL")] = None,
    allow_host: Annotated[list[str] | None, repeatable("NAME"), Parameter(group=_GUARDS)] = None,
    allow_origin: Annotated[list[str] | None, repeatable("ORIGIN"), Parameter(group=_GUARDS)] = None,
    allow_webhook_host: Annotated[list[str] | None, repeatable("HOST"), Parameter(group=_GUARDS)] = None,
    max_rate: Annotated[Count, Parameter(group=_GUARDS)] = None,
    max_streams: Annotated[Count, Parameter(group=_GUARDS)] = None,
    max_stored_mb: Annotated[Count, Parameter(group=_GUARDS)] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Serve the HTTP API and the web app, and work on their runs, until Ctrl-C or SIGTERM.

    Args:
        table: A table that callers may launch. Repeat it for more. By default the built-in ones.
        model: A model that callers may choose. The first also serves the tables that name none.
        host: The address to listen on.
        port: The port to listen on. 0 takes a free one.
        no_worker: Leave the runs to other workers.
        concurrency: How many runs to work on at once, by default 16.
        files: Where users' workspaces are kept. By default beside the database.
        webhook: Post here when a pause opens or closes, and when a run ends. Needs ROUNDTABLE_WEBHOOK_SECRET.
        allow_host: A name by which the server is reached, besides localhost and IP addresses.
        allow_origin: Let pages of this origin call the API (CORS).
        allow_webhook_host: Let webhooks go to this private or local name, address or network.
        max_rate: Requests a minute for each user, by default 6,000.
        max_streams: Open streams for each user, by default 1,000.
        max_stored_mb: Megabytes of uploads and sheets for each user, by default 2,000.
    """
    from roundtable.runtime.keys import has_made_link, login_link
    from roundtable.server import Limits, create_app
    from roundtable.server.serving import serving

    quota = max_stored_mb and max_stored_mb * 1_000_000
    async with unopened(options) as rt:
        app = create_app(
            rt,
            tables=table or (),
            models=model or (),
            worker=not no_worker,
            files=files,
            hosts=[host, *(allow_host or ())],
            origins=allow_origin or (),
            webhooks=webhook or (),
            webhook_hosts=allow_webhook_host or (),
            limits=Limits(
                **given(requests_per_minute=max_rate, streams_per_user=max_streams, stored_bytes_per_user=quota)
            ),
            **given(concurrency=concurrency),
        )
        with logging_to(out), suppress(asyncio.CancelledError):  # A signal is how a server ends.
            async with serving(app, host, port) as address, engine_of(rt).open() as store:
                # Later starts keep links out of logs.
                wants_link = out.stdout.is_terminal or not await has_made_link(store)
                link = wants_link and await login_link(store, address, Principal(user_id=LOCAL_USER, role="operator"))
                another = Hints(options.chosen_db, options.app).to("For a login link", "keys", "link", "--at", address)
                out.result(
                    {"url": address, "login_url": link or None},
                    styled(("Roundtable is at ", "bold"), (address, "bold cyan")),
                    styled(f"Log in, once and within a day: {link}") if link else another,
                )
                await asyncio.Future()


async def create_key(
    *,
    user: GivenId,
    tenant: Id = None,
    role: Role = "user",
    grant: Annotated[list[Grant] | None, repeatable("GRANT")] = None,
    name: Annotated[str | None, Parameter(metavar="TEXT")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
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
    out.suggest(styled(f"Its id is {key.id}. The key is shown this once.", style="dim"))


async def list_keys(*, tenant: Id = None, options: Options = DEFAULTS, out: Out) -> None:
    """List the keys and browser logins.

    Args:
        tenant: Only this tenant's.
    """
    async with opened(options, out) as rt:
        found = await rt.keys(tenant_id=tenant)
    out.result(found, listing([_cells(key) for key in found]) if found else "There are no keys.")


async def revoke_key(key: str, /, *, options: Options = DEFAULTS, out: Out) -> None:
    """End a key, with the tokens and browser logins that came from it.

    Args:
        key: Its id, as the list shows it.
    """
    async with opened(options, out) as rt:
        revoked = await rt.revoke_key(key)
    out.result(revoked, listing([_cells(revoked)]))


async def link(
    *,
    user: GivenId = LOCAL_USER,
    tenant: GivenId = DEFAULT_TENANT,
    role: Role | None = None,
    at: Annotated[str, Parameter(metavar="URL")] = f"http://{HOST}:{PORT}",
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Print a link that logs a browser in. It works once, within a day.

    Args:
        user: Whom it logs in.
        tenant: The user's tenant.
        role: By default operator for the local user, and user for others.
        at: The server's address.
    """
    from roundtable.runtime.keys import login_link, principal

    who = principal(user, tenant, role or ("operator" if user == LOCAL_USER else "user"))
    async with opened_here(options, create=True) as rt, engine_of(rt).open() as store:
        url = await login_link(store, at, who)
    out.result({"login_url": url}, styled(url))


def _cells(key: Key) -> dict[str, Text]:
    return {
        "KEY": one_line(key.id, "cyan"),
        "USER": one_line(key.user_id),
        "TENANT": one_line(key.tenant_id),
        "ROLE": one_line(" ".join([key.role, *key.grants])),
        "MADE": one_line(local_time(key.created_at)),
        "STATE": one_line("revoked", "red") if key.revoked_at else one_line("valid", "green"),
        "NAME": one_line("a browser's login" if key.kind == "login" else key.name or ""),
    }
