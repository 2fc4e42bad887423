import socket
from pathlib import Path

import pytest

from tests.support.panel import ASK


@pytest.mark.parametrize(
    ("words", "status", "code", "says"),
    [
        (["rnu"], 2, "invalid_input", 'Did you mean "run"?'),
        (["run"], 2, "invalid_input", "roundtable run --help"),
        (["run", "--jsno"], 2, "invalid_input", "Unknown option: --jsno"),
        (["run", "two", "words"], 2, "invalid_input", "in quotes"),
        (["run", " "], 2, "invalid_input", "empty"),
        (["run", "Hi", "--table", "reveiw"], 2, "invalid_table", "Did you mean 'review'?"),
        (["run", "Hi", "--table", "bad.toml"], 2, "invalid_table", "bad.toml, line 1: unknown key 'mdoe'"),
        (["run", "Hi", "--model", "openai:gpt-5-mini"], 2, "missing_key", "OPENAI_API_KEY"),
        (["run", "Hi", "--model", "nonesuch"], 2, "unknown_model", "nonesuch"),
        (["run", "Hi", "--db", "bad.toml"], 1, "storage_error", "not a Roundtable database"),
        (["runs", "--db", "bad.toml"], 1, "storage_error", "not a Roundtable database"),
        (["run", "Hi", "--db", "~nobody-here/x.db"], 2, "invalid_input", "~nobody-here"),
        (["runs", "--db", ""], 2, "invalid_input", "must be a file"),
        (["runs", "--status", "done"], 2, "invalid_input", "succeeded"),
        (["runs", "--limit", "0"], 2, "invalid_input", "--limit"),
        (["run", "Hi", "--context", "{name}"], 2, "invalid_input", "--context takes JSON"),
        (["run", "Hi", "--code"], 2, "invalid_input", "needs a workspace"),
        (["prompts", "review", "x", "--arg", "topic"], 2, "invalid_input", "KEY=VALUE"),
        (["prompts", "review", "--arg", "a=b"], 2, "invalid_input", "name too"),
        (["answer", "abc", "--data", "{"], 2, "invalid_input", "--data takes JSON"),
        (["answer", "abc", "--data", "{}", "--decline"], 2, "invalid_input", "either"),
        (["answer", "abc", "yes", "--decline"], 2, "invalid_input", "either"),
        (["check", "bad.toml"], 2, "invalid_table", "line 1"),
        (["init", "bad.toml"], 1, "already_exists", "another name"),
        (["init", "~nobody-here/t.toml"], 1, "io_error", "~nobody-here"),
        (["init", "no/folder.toml"], 1, "io_error", "no/folder.toml"),
    ],
)
def test_a_refusal_names_its_code_and_cause_and_changes_nothing(cli, words, status, code, says):
    bad = 'mdoe = "debate"\n[[seats]]\nid = "ann"\n'
    Path("bad.toml").write_text(bad)
    done = cli(*words, "--json")
    assert (done.status, done.json["error"]["code"]) == (status, code)
    assert says in done.json["error"]["message"]
    assert done.err.startswith(f"Error ({code}): ")
    assert cli("runs", "--json").json == []
    assert Path("bad.toml").read_text() == bad


def test_a_clarification_takes_neither_an_empty_answer_nor_an_approval(cli, run, panel):
    panel.scripts["manager"] = ASK
    (pause,) = run("When?", "--json").json["pauses"]
    for command in ("answer", "approve"):
        done = cli(command, pause["id"])
        assert done.status == 2
        assert "--decline" in cli(*done.words("show")).out
    assert cli("inbox", "--json").json == [pause]


def test_an_unknown_id_points_to_the_list(cli, run):
    run()
    done = cli("show", "zzz")
    assert (done.status, done.out) == (1, "")
    assert "How many?" in cli(*done.words("runs")).out


def test_an_unreachable_model_fails_the_run_and_the_check(cli, write_table):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        write_table("[models.main]", 'model = "m"', f'base_url = "{address}"', "max_retries = 0")
        failed, checked = cli("run", "Hi", "--table", "t.toml", "--json"), cli("check", "t.toml")
        named = cli("run", "Hi", "--table", "t.toml", "--request-id", "q-1")
    assert (failed.status, failed.json["status"]) == (1, "failed")
    assert failed.json["error"]["code"] == "model_unreachable"
    assert "If you edit the table, start a new run." in failed.err
    assert "start a new run, with a new request id." in named.err
    assert checked.status == 1
    assert "The model main failed (model_unreachable)" in checked.out
