"""The command that serves the HTTP API and the web app."""

import asyncio
from contextlib import suppress
from typing import Annotated

from cyclopts import Group, Parameter

from roundtable.cli import status
from roundtable.cli.hints import Hints
from roundtable.cli.logs import logging_to
from roundtable.cli.opening import unopened
from roundtable.cli.options import DEFAULTS, HOST, PORT, Count, Options, Out, given, repeatable
from roundtable.cli.text import styled
from roundtable.domain.access import LOCAL_USER, Principal

_GUARDS = Group("Guards", sort_key=0)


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
    options: Options = DEFAULTS,
    out: Out,
) -> int:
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
    """
    from roundtable.server import Limits, create_app
    from roundtable.server.links import is_first_start, login_link
    from roundtable.server.serving import serving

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
            limits=Limits(**given(requests_per_minute=max_rate, streams_per_user=max_streams)),
            **given(concurrency=concurrency),
        )
        with logging_to(out), suppress(asyncio.CancelledError):  # A signal is how a server ends.
            async with serving(app, host, port) as address:
                # Later starts keep links out of logs.
                wants_link = out.stdout.is_terminal or await is_first_start(rt)
                link = wants_link and await login_link(rt, address, Principal(user_id=LOCAL_USER, role="operator"))
                another = Hints(options.chosen_db, options.app).to("For a login link", "keys", "link", "--at", address)
                out.result(
                    {"url": address, "login_url": link or None},
                    styled(("Roundtable is at ", "bold"), (address, "bold cyan")),
                    styled(f"Log in, once and within a day: {link}") if link else another,
                )
                await asyncio.Future()
    return status.DONE
