from pathlib import Path

import pytest

from tests.cli.apps import SHARED
from tests.support.panel import ASK, DISPATCH, prompt


def test_a_replay_names_the_call_that_an_edit_changes(cli, run):
    run_id = run("Hi", "--json").json["id"]
    assert cli("replay", run_id).status == 0
    Path("t.toml").write_text(Path("t.toml").read_text() + '\ninstructions = "Be brief."')
    differs = cli("replay", run_id, "--table", "t.toml")
    assert differs.status == 1
    assert cli("replay", run_id, "--table", "t.toml", "--json").json["differs_at"] in differs.out


def test_a_note_and_a_forks_answer_reach_the_manager(cli, run, panel):
    panel.scripts["manager"] = [ASK, DISPATCH]
    waiting = run("Hi", "--json").json
    assert cli("interject", waiting["id"], "Mind [b]leap years").status == 0
    cli("answer", waiting["pauses"][0]["id"], "2025", "--app", SHARED)
    assert any("leap years" in prompt(request) for request in panel.of("manager"))
    assert "A note for the manager: Mind [b]leap years" in cli("show", waiting["id"], "--transcript").out

    fork = cli("fork", waiting["id"], "--answer", "In 1999", "--app", SHARED, "--json")
    assert (fork.status, "In 1999" in prompt(panel.of("manager")[-1])) == (0, True)
    assert f"Fork of    {waiting['id']}" in cli("show", fork.json["id"]).out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_waiting_run_moves_to_another_database(cli, run, panel, encoding):
    panel.scripts["manager"] = [ASK, DISPATCH]
    waiting = run("Grüße", "--json").json
    Path("run.json").write_text(cli("export", waiting["id"]).out, encoding=encoding)
    imported = cli("import", "run.json", "--db", "other.db")
    assert (imported.status, "only what you trust" in imported.err) == (0, True)
    assert panel.calls == {"manager": 1}
    assert cli("answer", waiting["pauses"][0]["id"], "2025", "--db", "other.db", "--app", SHARED).status == 0


def test_an_export_replaces_only_an_export(cli, run):
    run_id = run("Hi", "--json").json["id"]
    assert [cli("export", run_id, "--out", name).status for name in ("x.json", "x.json", "t.toml")] == [
        0,
        0,
        1,
    ]
    assert "seats" in Path("t.toml").read_text().splitlines()[1]


@pytest.mark.parametrize(("content", "cause"), [(b"a,b", "not JSON"), (b"\xff\x00\xfe", "not JSON"), (b"[]", "not an")])
def test_import_says_what_is_wrong_with_a_file(cli, content, cause):
    Path("x.json").write_bytes(content)
    refused = cli("import", "x.json")
    assert (refused.status, cause in refused.err, Path(".roundtable").exists()) == (2, True, False)


def test_prune_removes_only_what_is_old_enough(cli, run):
    run()
    assert cli("prune").out == "Removed 0 sessions with 0 runs.\n"
    assert cli("prune", "--older-than", "2w").status == 2
    assert cli("prune", "--older-than", "0d", "--dry-run").out == "Would remove 1 session with 1 run.\n"
    assert cli("prune", "--older-than", "0", "--json").json["runs"] == 1
    assert cli("runs", "--json").json == []


def test_headers_name_no_model_that_no_agent_uses(cli, run, write_table):
    write_table('manager.model = "main"', 'chair.model = "main"', '[[seats]]\nid = "ann"\nmodel = "main"', seats=())
    started = run("Hi", "--model", "unused")
    run_id = started.err.split()[1]
    forked = cli("fork", run_id, "--model", "unused", "--app", SHARED)
    assert [one.err.splitlines()[0].endswith("table t · main") for one in (started, forked)] == [True, True]
    assert "Model      main\n" in cli("show", run_id).out
