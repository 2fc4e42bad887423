"""Opening a PostgreSQL database."""

import asyncio
import math
import os
import re
import socket
import ssl
from collections.abc import Mapping
from functools import partial

import asyncpg
from sqlalchemy import URL, func, select
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from roundtable_store import commit_log
from roundtable_store.dialects import ENGINE_OPTIONS
from roundtable_store.errors import StoreError, name_of
from roundtable_store.ids import short_hash
from roundtable_store.store import Store

# A process that freezes inside a transaction must lose its locks well before its lease ends.
IDLE_IN_TRANSACTION_SECONDS = 10
_CONNECT_SECONDS = 10
_CLIENT_TLS = ("sslcert", "sslkey", "sslpassword")
_SETTINGS = """
    SET lock_timeout = '60s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""
# Without these, a server that vanishes without a word would be waited for without end.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 25_000}


def checked(url: URL) -> URL:
    # SQLAlchemy's own URLs for asyncpg say `ssl` where libpq's say `sslmode`.
    query = {"sslmode" if name == "ssl" else name: value for name, value in url.query.items()}
    # These say nothing of the URL, since part of a password may have been taken for the host or the port.
    if "@" in f"{url.host}{url.database}":
        raise StoreError('The database\'s URL has an "@" too many. In a password, write it as %40.', "invalid_input")
    if url.port is not None and not 0 < url.port < 65536:
        raise StoreError("The port in the database's URL must be from 1 to 65535.", "invalid_input")
    if not re.fullmatch("[0-9]{1,6}", str(query.get("connect_timeout", 0))):
        raise StoreError("connect_timeout in the database's URL must be a whole number of seconds.", "invalid_input")
    if query.pop("channel_binding", "prefer") not in ("prefer", "disable"):
        raise StoreError(
            "channel_binding in the database's URL is not supported, since the driver cannot bind channels. "
            "Remove it, and use sslmode=verify-full, which also proves who the server is.",
            "invalid_input",
        )
    if _trusts_the_system(query) and query.get("sslmode", "verify-full") != "verify-full":
        raise StoreError("With sslrootcert=system, the database's sslmode must be verify-full.", "invalid_input")
    return url.set(drivername="postgresql+asyncpg", query=query)


def engine(url: URL, *, create: bool) -> AsyncEngine:
    return create_async_engine(url.set(query={}), async_creator=partial(_connect, url), **ENGINE_OPTIONS)


async def is_tuned(db: AsyncConnection) -> bool:
    if (encoding := await db.scalar(select(func.current_setting("server_encoding")))) != "UTF8":
        name = name_of(db.engine.url)
        raise StoreError(f"The database {name} has the encoding {encoding}, which cannot hold all text. Use UTF8.")
    return True


async def begin_set_up(db: AsyncConnection) -> None:
    await db.exec_driver_sql("SET LOCAL lock_timeout = 0")
    await db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    await db.execute(select(func.pg_advisory_xact_lock(short_hash("roundtable migration"))))


async def prepare(store: Store) -> None:
    async with store.engine.begin() as db:
        store.clock.set((await db.execute(select(commit_log.SERVER_TIME))).scalar_one())


async def _connect(url: URL) -> "asyncpg.Connection[asyncpg.Record]":
    """Connect with asyncpg, which reads sslmode, a socket's folder and PGPASSWORD as psql does."""
    seconds = int(str(url.query.get("connect_timeout", _CONNECT_SECONDS))) or math.inf
    rest = url.set(drivername="postgresql").difference_update_query(["connect_timeout"])
    try:
        tls = await asyncio.to_thread(_system_tls, url) if _trusts_the_system(url.query) else None
        connection = await asyncpg.connect(rest.render_as_string(hide_password=False), timeout=seconds, ssl=tls)
    except (ValueError, OSError) as error:
        raise _permanent_error(error, url) or error from None
    _keep_alive(connection)
    await connection.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_IN_TRANSACTION_SECONDS}s'; {_SETTINGS}")
    return connection


def _trusts_the_system(query: Mapping[str, object]) -> bool:
    return query.get("sslrootcert", os.environ.get("PGSSLROOTCERT")) == "system"


def _system_tls(url: URL) -> ssl.SSLContext:
    """What libpq means by sslrootcert=system, which asyncpg would take for a file's name."""
    context = ssl.create_default_context()
    given = {name: str(url.query.get(name) or os.environ.get(f"PG{name.upper()}", "")) for name in _CLIENT_TLS}
    if given["sslcert"]:
        context.load_cert_chain(given["sslcert"], given["sslkey"] or None, lambda: given["sslpassword"])
    return context


def _permanent_error(error: Exception, url: URL) -> StoreError | None:
    """Explain a fault in the URL or in TLS, which may look like an outage but would not pass."""
    files = [str(url.query[name]) for name in ("sslrootcert", "sslcert", "sslkey") if name in url.query]
    unreadable = [file for file in files if file != "system" and not os.access(file, os.R_OK)]
    match error:
        case ssl.SSLCertVerificationError():
            why = error.verify_message.rstrip(".")
            cause = f"the server's certificate is not trusted ({why})"
            code = "storage_error"
        case ConnectionError() if "rejected SSL upgrade" in str(error):
            cause = "the server does not offer TLS, which sslmode asks for"
            code = "storage_error"
        case FileNotFoundError() | PermissionError() if unreadable:
            cause = f"the certificate file {unreadable[0]} cannot be read"
            code = "invalid_input"
        case ssl.SSLError() if "NO_CERTIFICATE_OR_CRL" in str(error) or "PEM lib" in str(error):
            cause = "a certificate file is not in PEM format"
            code = "invalid_input"
        case ValueError():
            cause = str(error).partition("\n")[0].rstrip(".")
            code = "invalid_input"
        case _:
            return None
    return StoreError(f"Cannot use the database {name_of(url)}: {cause}.", code)


def _keep_alive(connection: object) -> None:
    transport = getattr(connection, "_transport", None)  # asyncpg has no option for this.
    link = transport and transport.get_extra_info("socket")
    if link and link.family in (socket.AF_INET, socket.AF_INET6):
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
