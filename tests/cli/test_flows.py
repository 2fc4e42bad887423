import csv
from pathlib import Path

from tests.flows.screening import DOI, INCLUDED


def test_commands_launch_a_flow_by_name(cli, monkeypatch):
    monkeypatch.setenv("ROUNDTABLE_MODEL", "main")
    own = "--app", "tests.flows.screening:app"
    Path("papers.csv").write_text(f"doi\n{DOI}\n")
    batch = "batch", "papers.csv", *own, "--table", "screen", "--task-column", "doi", "--out", "screened.csv"
    cli(*batch)
    (pause,) = cli("inbox", *own, "--json").json
    answering = cli("answer", pause["id"], "yes", *own)
    assert "Step extract-2" in answering.err
    cli(*batch)
    (row,) = csv.DictReader(Path("screened.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["rt_status"], row["patients"]) == ("succeeded", "120")
    shown = cli("show", row["rt_run_id"], "--transcript", *own)
    assert all(text in shown.out for text in ("screen, version 1", "Step fetch", "fit/librarian", "the flow returned"))
    forked = (cli("fork", row["rt_run_id"], "--key", "extract-2", *own, "--json")).json
    assert (forked["result"]["data"], forked["usage"]["model_calls"]) == (INCLUDED, 3)
