from pathlib import Path

from tests.cli import apps
from tests.support.pictures import BLUE, RED, colours, plain


def test_attach_shows_files_in_runs_and_batches(cli, run, panel):
    Path("red.png").write_bytes(plain())
    Path("blue.png").write_bytes(plain(BLUE))
    assert run("Which colours?", "--attach", "red.png", "--attach", "blue.png").status == 0
    assert colours(panel.of("ann")[-1]) == [RED, BLUE]

    Path("in.csv").write_text("task,photo\nAre they alike?,red.png\n")
    words = ["--table", "t.toml", "--app", apps.SHARED, "--attach", "blue.png", "--attach-column", "Photo"]
    assert cli("batch", "in.csv", "--out", "out.csv", *words).status == 0
    assert colours(panel.of("ann")[-1]) == [BLUE, RED]
