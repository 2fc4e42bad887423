import os
import re
import subprocess
import sys

import pytest
from sqlalchemy.ext.asyncio import create_async_engine

from roundtable import Roundtable, RoundtableError
from roundtable_store import Base, migrations
from roundtable_store.database import close_store, database_url, open_store
from scripts.servers import Postgres, free_port
from tests.support.certificates import certificate_and_key
from tests.support.databases import async_url, execute
from tests.support.panel import Panel, refused, table

pytestmark = pytest.mark.databases("postgres")

PASSWORD = "open-sesame"
DEFINITIONS = [
    """SELECT table_name, column_name, data_type, is_nullable, column_default, collation_name
    FROM information_schema.columns WHERE table_schema = 'public' AND table_name != 'rt_version'""",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename != 'rt_version'",
    """SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
    WHERE connamespace = 'public'::regnamespace AND conname NOT LIKE '%rt_version%'""",
]


def as_user(url, login):
    return url.replace("roundtable@", f"{login}@")


async def status_of_a_run(url, **options):
    async with Roundtable(url, models={"main": Panel()}, **options) as rt:
        return (await rt.run(table(), "Go")).status


@pytest.fixture(scope="module")
def guest(postgres_server):
    """The login of a role with a password and no rights."""
    execute(postgres_server.url(), f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    return f"guest:{PASSWORD}"


@pytest.mark.parametrize("make", [migrations.upgrade, Base.metadata.create_all], ids=["migrated", "created"])
async def test_migrations_equal_the_models(db, postgres_url, make):
    engine = create_async_engine(async_url(postgres_url))
    async with engine.begin() as connection:
        await connection.run_sync(make)
    await engine.dispose()
    for query in DEFINITIONS:
        assert set(execute(db, query)) == set(execute(postgres_url, query)) != set()


async def test_commits_are_durable_whatever_the_databases_defaults(db):
    url = f"{db}?synchronous_commit=off&default_transaction_isolation=serializable"
    store = await open_store(database_url(url), migrate=False)
    async with store.engine.connect() as connection:
        names = ("synchronous_commit", "transaction_isolation")
        values = [(await connection.exec_driver_sql(f"SHOW {name}")).scalar() for name in names]
    await close_store(store)
    assert values == ["on", "read committed"]


async def test_each_form_of_url_names_the_same_database(db, open_rt, postgres_server):
    run, name = await (await open_rt()).start(table(), "Go"), db.rpartition("/")[2]
    for url in (
        db.replace("postgresql:", "postgres:") + "?sslmode=disable&connect_timeout=5",
        async_url(db) + "?ssl=prefer",
        f"postgresql:///{name}?host=127.0.0.1&port={postgres_server.port}&user=roundtable",
        db.replace("@", f"@127.0.0.1:{free_port()},"),
        db.replace("@", f"@127.0.0.1:{free_port()},") + "?target_session_attrs=read-write&channel_binding=prefer",
    ):
        async with Roundtable(url, migrate=False) as rt:
            assert await rt.get(run.id) == run


@pytest.mark.parametrize(
    ("url", "code", "cause"),
    [
        ("guest:not-{password}@{server}/postgres", "storage_error", "password authentication failed"),
        ("{server}/postgres?user=guest&password=not-{password}", "storage_error", "password authentication failed"),
        ("guest:p@{password}@{server}/postgres", "invalid_input", "%40"),
        ("guest:{password}@{server}/nowhere", "storage_error", "no such database"),
        ("guest:{password}@127.0.0.1:{unused}/postgres", "storage_error", "cannot be reached"),
        ("guest:{password}@127.0.0.1:99999/postgres", "invalid_input", "port"),
        ("guest:{password}@{server}/postgres?sslmode=maybe", "invalid_input", "sslmode"),
        ("guest:{password}@{server}/postgres?sslmode=require", "storage_error", "does not offer TLS"),
        ("guest:{password}@{server}/postgres?sslmode=verify-ca&sslrootcert=no.crt", "invalid_input", "certificate"),
        ("guest:{password}@{server}/postgres?sslmode=verify-ca&sslrootcert={text}", "invalid_input", "PEM"),
        ("guest:{password}@{server}/postgres?sslrootcert=system", "storage_error", "does not offer TLS"),
        ("guest:{password}@{server}/postgres?sslrootcert=system&sslmode=require", "invalid_input", "verify-full"),
        ("guest:{password}@{server}/postgres?channel_binding=require", "invalid_input", "not supported"),
        ("guest:{password}@127.0.0.1:{unused},{server}/nowhere", "storage_error", r"1:\d+,127.*no such database"),
        ("guest:{password}@{server}/postgres?connect_timeout=soon", "invalid_input", "connect_timeout"),
        ("guest:{password}@{server}/postgres?colour=red", "storage_error", "colour"),
    ],
)
async def test_a_url_that_does_not_work_is_explained_at_once_without_its_password(
    postgres_server, guest, monkeypatch, url, code, cause
):
    monkeypatch.delattr("roundtable_store.dialects.OutageRetry.wait_to_retry")  # Nothing may wait and try again.
    url = url.format(password=PASSWORD, server=f"127.0.0.1:{postgres_server.port}", unused=free_port(), text=__file__)
    with pytest.raises(RoundtableError, match=cause) as caught:
        await Roundtable(f"postgresql://{url}").runs()
    assert caught.value.code == code
    error = caught.value
    while error:
        assert PASSWORD not in str(error)
        error = error.__cause__


class TlsPostgres(Postgres):
    def __init__(self):
        super().__init__("ssl=on", "ssl_cert_file=server.pem", "ssl_key_file=server.pem")

    def _set_up(self):
        super()._set_up()
        self.certificate = self.folder / "data" / "server.pem"
        self.certificate.write_bytes(certificate_and_key("localhost"))
        self.certificate.chmod(0o600)
        os.chown(self.certificate, self.folder.stat().st_uid, -1)


@pytest.mark.usefixtures("postgres_server")  # For its skip where PostgreSQL is missing.
async def test_the_systems_authorities_can_be_trusted(monkeypatch):
    with TlsPostgres() as server:
        by_address = f"{server.url()}?sslrootcert=system"
        by_name = by_address.replace("127.0.0.1", "localhost")
        with refused("storage_error", "not trusted.*self.signed"):
            await status_of_a_run(by_name)
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        with refused("storage_error", "not trusted.*mismatch"):
            await status_of_a_run(by_address)
        assert await status_of_a_run(by_name) == "succeeded"


def test_without_the_driver_the_extra_is_named():
    url = f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/runs"
    hide = "import sys; sys.modules['asyncpg'] = None"
    code = f"{hide}; import asyncio, roundtable; asyncio.run(roundtable.Roundtable(sys.argv[1]).runs())"
    said = subprocess.run([sys.executable, "-c", code, url], capture_output=True, text=True).stderr
    assert re.search(r"pip install.*\[postgres\]", said.splitlines()[-1])
    assert PASSWORD not in said


async def test_once_the_tables_are_made_the_right_to_their_rows_is_enough(postgres_url, guest):
    execute(postgres_url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with refused("unsupported_version", "migrate=True"):
        await status_of_a_run(postgres_url, migrate=False)
    with refused("storage_error", "permission denied"):
        await status_of_a_run(as_user(postgres_url, guest))
    await status_of_a_run(postgres_url)
    execute(postgres_url, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO guest")
    assert await status_of_a_run(as_user(postgres_url, guest)) == "succeeded"


async def test_a_database_can_be_shared_with_an_application_and_with_another_schema(postgres_url):
    execute(postgres_url, "CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    execute(postgres_url, "CREATE SCHEMA apart")
    for url in (postgres_url, f"{postgres_url}?search_path=apart"):
        assert await status_of_a_run(url) == "succeeded"
    counts = (
        "SELECT (SELECT count(*) FROM public.rt_runs), (SELECT count(*) FROM apart.rt_runs), * FROM alembic_version"
    )
    assert execute(postgres_url, counts) == [(1, 1, "theirs")]
    execute(postgres_url, "UPDATE rt_version SET version_num = '9999'")
    with refused("unsupported_version", "newer release"):
        await status_of_a_run(postgres_url)


async def test_a_database_that_cannot_hold_all_text_is_refused(postgres_databases):
    with refused("storage_error", "LATIN1.*Use UTF8"):
        await status_of_a_run(postgres_databases.new("TEMPLATE template0 ENCODING LATIN1"))


async def test_prefixes_go_by_byte_whatever_the_collation(postgres_databases):
    # Danish sorts "aa" after "z".
    url = postgres_databases.new("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE da")
    assert execute(url, "SELECT 'aa' > 'z'") == [(True,)]
    async with Roundtable(url) as rt:
        await rt.start(table(), "Go")
        execute(url, "UPDATE rt_runs SET id = 'aa12'")
        assert (await rt.get("a")).id == "aa12"
        for prefix in ("%", "_", "A", "a%", "-"):
            with refused("not_found"):
                await rt.get(prefix)
