import json
import signal
import socket

import httpx2

from tests.cli.processes import finish


def announced(process):
    return json.loads(b"".join(iter(process.stdout.readline, b"}\n")) + b"}")


def test_the_first_start_prints_a_link_for_the_owner_of_the_command_lines_runs(cli, run, script, spawn):
    run_id = run("How many?", "--json").json["id"]
    words = ["serve", "--port", "0", "--json", *script()]
    server = spawn(*words)
    address = announced(server)
    assert address["url"].startswith("http://127.0.0.1:")
    with httpx2.Client(base_url=address["url"], trust_env=False, timeout=60) as browser:
        assert browser.get("/v1/runs").status_code == 401
        browser.get(address["login_url"])
        assert [item["id"] for item in browser.get("/v1/runs?user_id=local").json()["items"]] == [run_id]
        with browser.stream("GET", "/v1/pauses/stream") as stream:
            server.send_signal(signal.SIGTERM)
            assert b"data:" not in stream.read()
    ended = finish(server)
    assert (ended.status, "Traceback" in ended.err, "token=" in ended.err) == (0, False, False)
    assert announced(spawn(*words))["login_url"] is None
    assert "/login?token=rt_" in cli("keys", "link").out


def test_a_port_that_is_taken_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("serve", "--port", port := taken.getsockname()[1])
    assert (outcome.status, f"port {port}" in outcome.err) == (2, True)


def test_keys_are_made_listed_and_revoked(cli):
    key = cli("keys", "create", "--user", "bot", "--role", "service", "--grant", "users:act", "--json").json
    assert cli("keys", "create", "--user", "\x1b[2Jada", "--tenant", "acme").out.startswith("rt_")
    assert cli("keys", "create", "--user", "ada", "--grant", "users:act").status == 2
    assert cli("keys", "revoke", key["id"][:8]).status == 0
    listed = cli("keys", "list").out
    assert [("revoked" in line, "users:act" in line) for line in listed.splitlines()[1:]] == [(True,) * 2, (False,) * 2]
    assert [text for text in (key["key"], "\x1b") if text in listed] == []
