import re
from pathlib import Path

from roundtable import Table
from tests.cli.apps import SHARED


def test_the_starter_table_runs(cli, panel):
    written = cli("init")
    assert cli(*written.words("run"), "--app", SHARED, "--model", "main").status == 0
    assert panel.calls.keys() > {"advocate", "skeptic", "practitioner"}


def test_the_starter_table_loads_with_every_setting_switched_on(cli):
    file = Path(cli("init", "mine.toml", "--json").json["file"])
    file.write_text(re.sub(r"^#(?=\S)", "", file.read_text(), flags=re.MULTILINE))
    table = Table.load(file)
    assert (list(table.models), table.write_policy) == (["mine"], "confirm_all")
    assert "write_file" in table.seats[-1].tools


def test_check_calls_each_model_once_and_creates_no_database(cli, server):
    done = cli("check", "t.toml", "--json")
    assert (done.status, done.json["ok"], len(server.requests)) == (0, True, 1)
    assert [file.name for file in Path().iterdir()] == ["t.toml"]


def test_check_tries_the_models_of_an_app(cli, panel):
    done = cli("check", "review", "--model", "main", "--app", SHARED)
    assert done.out == "✓ The table review is valid: council, 3 seats.\n✓ The model main answers.\n"
    assert not list(Path().iterdir())


def test_check_names_a_missing_tool_and_a_server_that_does_not_start(cli, equip, panel):
    equip(["whoami"])
    missing = cli("check", "t.toml")
    assert missing.status == 2
    assert "The seat ann has the tool 'whoami'" in missing.err
    assert cli(*missing.words("check")[:-1], SHARED).status == 0
    equip(["hotel"], "[mcp.hotel]", 'command = "false"')
    broken = cli("check", "t.toml", "--app", SHARED)
    assert broken.status == 1
    assert "The MCP server 'hotel' did not start" in broken.err


def test_check_reports_a_download_in_tenths(cli, panel):
    async def prepare(progress):
        for done in range(101):
            progress("download", done * 10**6, 10**8)
        progress("load")

    panel.prepare = prepare
    lines = cli("check", "review", "--model", "main", "--app", SHARED).err.splitlines()
    assert len(lines) == 12
    assert (lines[5], lines[-1]) == ("Downloading main: 50% of 100.0 MB", "Loading main")
