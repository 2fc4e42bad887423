"""Every request here goes to the test's own server on loopback."""

import asyncio
import base64
import json
import threading
from ipaddress import ip_address

import pytest
from sqlalchemy import event as sql_events
from standardwebhooks import Webhook, WebhookVerificationError

from roundtable import Roundtable
from roundtable.cli import main
from roundtable.domain.errors import SetupError
from roundtable.runtime.service import outbox
from roundtable.server import create_app
from roundtable.server.webhooks import endpoint, sender
from roundtable.tools.web import guard
from roundtable_store.outbox import KEPT_SECONDS
from tests.support.databases import dump
from tests.support.panel import ASK, DISPATCH, Panel, refused, table, until
from tests.support.web_server import Page, WebServer, redirect

SECRET, OTHER_SECRET = (f"whsec_{base64.b64encode(letter * 32).decode()}" for letter in (b"a", b"b"))
PATH = "/hooks/hush-hush"
SOLO = table(name="panel", seats=["ann"], routing=False, vote="number")
on_both = pytest.mark.databases("sqlite", "postgres")


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(sender, "LOOK_SECONDS", 0.03)
    monkeypatch.setattr(endpoint, "TIMEOUT_SECONDS", 120)
    monkeypatch.setenv("ROUNDTABLE_WEBHOOK_SECRET", SECRET)


@pytest.fixture
def site():
    with WebServer({PATH: "ok"}) as site:
        yield site


@pytest.fixture
def hooked(site, serve):
    async def start(model=None, *tables, **options):
        return await serve(model, *tables, **{"webhooks": [site.url + PATH], "webhook_hosts": ["127.0.0.1"]} | options)

    return start


@pytest.fixture
def received(site, sql):
    """The verified bodies, once at least that many have come and the outbox is empty."""

    async def bodies(count):
        await eventually(lambda: len(site.requests) >= count and not sql("SELECT 1 FROM rt_outbox"))
        return [Webhook(SECRET).verify(request.body, request.headers) for request in site.requests]

    return bodies


async def eventually(condition):
    await until(lambda: asyncio.to_thread(condition))


def ids(site):
    return [request.headers["webhook-id"] for request in site.requests]


def in_turn(*pages):
    """The last repeats."""
    left = list(pages)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def held_until(opened):
    return lambda _: "ok" if opened.wait(120) else Page(status=500)


@on_both
async def test_a_bot_hears_of_a_question_answers_it_and_hears_the_end(hooked, received, site, db):
    server = await hooked(Panel(manager=[ASK, DISPATCH]))
    run = await (await server.caller("Zoë")).launch(metadata={"channel": "C1"})
    (asked,) = await received(1)
    assert (asked["run"]["id"], asked["run"]["metadata"]) == (run["id"], {"channel": "C1"})
    assert (asked["pause"]["question"], asked["pause"]["user_id"]) == ("Which year?", "Zoë")
    assert (asked["event"]["data"]["pause_id"], asked["event"]["at"]) == (asked["pause"]["id"], asked["timestamp"])

    bot = await server.caller("bot", role="service", grants=["users:act"])
    path = f"/v1/pauses/{asked['pause']['id']}/answer"
    await bot.post(path, json={"text": "1999"}, headers={"On-Behalf-Of": "Zo%C3%AB"})
    bodies = await received(3)
    assert [body["type"] for body in bodies] == ["clarification.required", "pause.answered", "run.succeeded"]
    assert (bodies[1]["pause"]["answer"], bodies[1]["pause"]["answered_via"]) == ("1999", "bot")
    assert (bodies[2]["pause"], bodies[2]["run"]["result"]["answer"]) == (None, "All in all.")
    assert len(set(ids(site))) == 3
    assert [secret for secret in (PATH, SECRET[6:]) if secret in dump(db)] == []
    with pytest.raises(WebhookVerificationError):
        Webhook(OTHER_SECRET).verify(site.requests[0].body, site.requests[0].headers)


@on_both
async def test_what_others_commit_while_it_is_down_is_sent_in_order(hooked, received, open_rt):
    await (server := await hooked()).stop()
    other = await open_rt(Panel(manager=[ASK, RuntimeError("Broken.")]))
    await other.cancel((asking := await other.run(table(), "How many?")).id)
    failed = await other.run(table(), "How many?")
    await server.start()
    bodies = await received(4)
    assert {run.id: [b["type"] for b in bodies if b["run"]["id"] == run.id] for run in (asking, failed)} == {
        asking.id: ["clarification.required", "pause.closed", "run.cancelled"],
        failed.id: ["run.failed"],
    }


async def test_a_failed_delivery_is_tried_again_under_the_same_id(hooked, received, site, caplog):
    site.pages[PATH] = in_turn(Page(status=500), redirect("/elsewhere"), Page(status=404), "ok")
    await (await hooked(None, SOLO)).rt.start(SOLO, "Go")
    assert len(await received(4)) == 4
    assert (len(set(ids(site))), {request.path for request in site.requests}) == (1, {PATH})
    assert caplog.messages == ["The webhook at 127.0.0.1 will be tried again: it answered 500."]


async def test_an_event_that_is_always_refused_does_not_hold_up_the_rest_of_its_run(hooked, site, sql):
    def picky(request):
        return Page(status=429, headers={"Retry-After": "500"}) if json.loads(request.body)["pause"] else "ok"

    site.pages[PATH] = picky
    rt = (await hooked(Panel(manager=ASK))).rt
    await rt.cancel((await rt.run(table(), "Go")).id)
    await eventually(lambda: sql("SELECT failures, due_at - created_at >= 500 FROM rt_outbox") == [(1, 1), (1, 1)])
    assert json.loads(site.requests[-1].body)["type"] == "run.cancelled"


def test_the_wait_between_tries_doubles_up_to_ten_minutes(monkeypatch):
    monkeypatch.undo()
    for failures, most in {0: 1, 1: 2, 5: 32, 10: 600, 5000: 600}.items():
        assert 0.8 * most <= outbox.backoff(failures) <= most
    assert outbox.backoff(0, float("inf")) == 600


@on_both
async def test_two_servers_send_each_event_once(hooked, received, site):
    servers = [await hooked(None, SOLO, worker=False) for _ in range(2)]
    await asyncio.gather(*(server.rt.run(SOLO, "Go") for server in servers * 10))
    assert len(await received(20)) == len(set(ids(site))) == 20


async def test_a_receiver_that_hangs_holds_up_no_run_and_no_other_webhook(hooked, site):
    site.pages["/slow"] = held_until(opened := threading.Event())
    server = await hooked(None, SOLO, webhooks=[f"{site.url}/slow", site.url + PATH, site.url + PATH])
    runs = await asyncio.gather(*(server.rt.run(SOLO, "Go") for _ in range(sender.AT_ONCE + 2)))
    await eventually(lambda: len(site.requests) >= len(runs) + sender.AT_ONCE)
    assert [request.path for request in site.requests].count(PATH) == len(runs)
    opened.set()


async def test_a_receiver_that_gives_no_answer_is_tried_again(hooked, site, monkeypatch, caplog):
    monkeypatch.setattr(endpoint, "TIMEOUT_SECONDS", 0.1)
    site.pages[PATH] = held_until(opened := threading.Event())
    await (await hooked(None, SOLO)).rt.start(SOLO, "Go")
    await eventually(lambda: len(site.requests) > 1)
    assert "gave no answer" in caplog.text
    opened.set()


@pytest.mark.parametrize("crashes", [False, True])
async def test_a_delivery_that_was_under_way_is_sent_by_the_next_server(
    hooked, received, site, sql, monkeypatch, crashes
):
    site.pages[PATH] = held_until(opened := threading.Event())
    await (server := await hooked(None, SOLO)).rt.start(SOLO, "Go")
    await eventually(lambda: site.requests)
    if crashes:
        monkeypatch.setattr(outbox, "give_back", lambda *_: asyncio.sleep(0))
    await server.stop()
    assert sql("SELECT due_at - created_at >= ? FROM rt_outbox", outbox.LEASE_SECONDS) == [(crashes,)]
    await asyncio.to_thread(sql, "UPDATE rt_outbox SET due_at = due_at - ?", outbox.LEASE_SECONDS)
    opened.set()
    await server.start()
    assert (len(await received(2)), len(set(ids(site)))) == (2, 1)


@on_both
async def test_the_outbox_is_bounded_and_a_pruned_run_is_dropped_from_it(hooked, received, open_rt, sql, caplog):
    await (server := await hooked()).stop()
    rt = await open_rt(Panel())
    await rt.run(SOLO, "Too old")
    await asyncio.to_thread(sql, "UPDATE rt_outbox SET created_at = created_at - ?", KEPT_SECONDS + 1.0)
    await server.start()
    await server.stop()
    assert "given up: 1." in caplog.text

    await rt.run(SOLO, "Pruned")
    assert (await rt.prune(older_than_days=0)).runs == 2
    await server.start()
    assert await received(0) == []
    await server.stop()

    await asyncio.to_thread(sql, "UPDATE rt_webhooks SET seen_at = seen_at - ?", KEPT_SECONDS + 1.0)
    await rt.run(SOLO, "For a webhook that no server has any more")
    assert sql("SELECT 1 FROM rt_outbox") == []
    await rt.prune(older_than_days=1)
    assert sql("SELECT 1 FROM rt_webhooks") == []


@pytest.mark.databases("postgres")  # On SQLite these statements go past SQLAlchemy's events.
async def test_a_database_with_no_webhooks_runs_no_statement_for_them(open_rt):
    rt, statements = await open_rt(Panel(manager=ASK)), []
    engine = rt._engine.services.store.engine.sync_engine
    sql_events.listen(engine, "before_cursor_execute", lambda _, __, statement, *___: statements.append(statement))
    await rt.cancel((await rt.run(table(), "Go")).id)
    assert any("INSERT INTO rt_events" in statement for statement in statements)
    assert not any("rt_outbox" in statement for statement in statements)


def test_serve_takes_the_urls_and_the_hosts_to_allow(db, site, capsys, monkeypatch):
    words = ["serve", "--db", str(db), "--port", "0", "--allow-webhook-host", "allowed.test"]
    monkeypatch.setattr(guard, "resolve", lambda _: asyncio.sleep(0, [ip_address("127.0.0.1")]))
    assert main([*words, "--webhook", f"http://allowed.test:{site.port}", "--webhook", site.url]) == 2
    assert "The webhook at 127.0.0.1 is refused" in capsys.readouterr().err


async def test_a_local_address_is_refused_unless_it_is_allowed(hooked, site):
    for host in ("127.0.0.1", "localhost"):
        with refused("invalid_input", match=f"{host} is refused.*--allow-webhook-host"):
            await hooked(webhooks=[f"http://{host}:{site.port}{PATH}"], webhook_hosts=["other.test"])


async def test_a_name_is_checked_again_for_each_try(hooked, site, monkeypatch, caplog):
    async def resolve(host):
        if not addresses:
            raise guard.ToolError("The host was not found.")
        return addresses

    addresses = []
    monkeypatch.setattr(guard, "resolve", resolve)
    server = await hooked(None, SOLO, webhooks=[f"http://bot.test:{site.port}{PATH}"], webhook_hosts=[])
    addresses.append(ip_address("127.0.0.1"))
    await server.rt.start(SOLO, "Go")
    await eventually(lambda: "bot.test will be tried again: it is at a private or local address" in caplog.text)
    assert site.requests == []


async def test_two_secrets_both_sign(hooked, received, site):
    await (await hooked(None, SOLO, webhook_secret=f"{OTHER_SECRET} {SECRET}")).rt.start(SOLO, "Go")
    assert await received(1) == [Webhook(OTHER_SECRET).verify(site.requests[0].body, site.requests[0].headers)]


@pytest.mark.parametrize("secret", ["", "whsec_c2hvcnQ=", "a-long-phrase-that-is-certainly-not-base64-at-all!", "é"])
def test_there_is_no_server_without_a_good_secret(db, site, monkeypatch, secret):
    monkeypatch.setenv("ROUNDTABLE_WEBHOOK_SECRET", secret)
    with refused(SetupError.code, match="Make one with: export ROUNDTABLE_WEBHOOK_SECRET="):
        create_app(Roundtable(db), webhooks=[site.url])


@pytest.mark.parametrize(
    "urls", [["hush"], ["ftp://127.0.0.1/hush"], ["http://a:hush@127.0.0.1"], ["http://[hush"], [1], "hush"]
)
def test_a_bad_url_is_refused_and_not_repeated(db, urls):
    with refused("invalid_input", match="^(?!.*hush).*webhook"):
        create_app(Roundtable(db), webhooks=urls)
