import hashlib
import os
import re
from pathlib import Path

import pytest

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Artifact, ExpectedFile
from roundtable.tools.protocol import Invocation, ToolContext, ToolError
from roundtable.tools.workspace import writing
from roundtable.tools.workspace.outputs import artifacts, check_expected_path, unmet
from roundtable.tools.workspace.tools import WORKSPACE_TOOLS, list_files, read_file, run_command, write_file


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "work").mkdir()
    return root


@pytest.fixture
def outside(root):
    """A folder beside the workspace, whose name starts the same, with links to it."""
    (outside := root.with_name("work-other")).mkdir()
    (outside / "secret").write_text("hidden")
    (root / "door").symlink_to(outside)
    (root / "link").symlink_to(outside / "secret")
    (root / "dangling").symlink_to(outside / "new")
    (root / "loop").symlink_to("loop")
    return outside


@pytest.fixture
def call(root):
    return Invocation(ToolContext(None, "run", "user", "call"), sources=None, workspace=root)


def test_the_tools_have_their_risks_and_hide_the_call():
    assert {tool.spec.name: (tool.risk, *tool.spec.parameters["properties"]) for tool in WORKSPACE_TOOLS} == {
        "list_files": ("read", "path"),
        "read_file": ("read", "path", "offset"),
        "write_file": ("write", "path", "content"),
        "run_command": ("high", "command"),
    }


async def test_text_is_written_exactly_in_new_folders(call, root):
    content = "a\r\n{{ b }} 中\x0c"
    await write_file.run({"path": "./x/y/z.txt", "content": content}, call)
    assert (root / "x/y/z.txt").read_bytes() == content.encode()
    assert await read_file.run({"path": str(root / "x/y/z.txt")}, call) == content
    assert call.changed_files == {"x/y/z.txt"}


async def test_a_write_keeps_the_mode_and_goes_through_a_link_inside(call, root):
    (root / "run.sh").touch(0o750)
    (root / "alias").symlink_to("run.sh")
    await write_file.run({"path": "alias", "content": "new"}, call)
    assert (root / "run.sh").stat().st_mode & 0o777 == 0o750
    assert (root / "run.sh").read_text() == "new"
    assert call.changed_files == {"run.sh"}


async def test_a_failed_write_leaves_the_old_file_and_no_litter(call, root, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (root / "a").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="Cannot write 'a': No space"):
        await write_file.run({"path": "a", "content": "new"}, call)
    assert {file.name: file.read_text() for file in root.iterdir()} == {"a": "old"}
    assert not call.changed_files


@pytest.mark.parametrize(
    "path", ["../work-other/secret", "{}/secret", "door/secret", "link", "dangling", "loop/../door/secret"]
)
async def test_no_path_leads_outside(call, outside, path):
    arguments = {"path": path.format(outside)}
    for action in (read_file.run, list_files.run):
        with pytest.raises(ToolError, match="outside the workspace"):
            await action(arguments, call)
    for action in (write_file.check, write_file.run):
        with pytest.raises(ToolError, match="outside the workspace"):
            await action({**arguments, "content": "x"}, call)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"secret": "hidden"}


@pytest.mark.parametrize("path", [".git/config", "sub/.git", ".GIT/hooks/x", "hooks/x", "store/config"])
async def test_git_cannot_be_written_under_any_name(call, root, path):
    (root / "store/hooks").mkdir(parents=True)
    (root / ".git").symlink_to("store")
    (root / "hooks").symlink_to(".git/hooks")
    with pytest.raises(ToolError, match=r"nothing in \.git"):
        await write_file.run({"path": path, "content": "x"}, call)


async def test_git_can_be_read_and_its_neighbours_written(call, root):
    (root / ".git").mkdir()
    (root / ".git/HEAD").write_text("main")
    assert await read_file.run({"path": ".git/HEAD"}, call) == "main"
    await write_file.run({"path": ".gitignore", "content": "x"}, call)
    assert call.changed_files == {".gitignore"}


async def test_roundtables_own_folder_is_out_of_reach(call, root):
    (root / ".roundtable").mkdir()
    (root / ".roundtable/runs").write_text("x")
    (root / "alias").symlink_to(".roundtable")
    assert await list_files.run({}, call) == "alias (link)"
    for action, more in [(read_file.run, {}), (list_files.run, {}), (write_file.run, {"content": ""})]:
        with pytest.raises(ToolError, match="own records"):
            await action({"path": "alias/runs", **more}, call)


@pytest.fixture
def private(call, root, monkeypatch):
    """Files that are not for seats, and links to them."""
    for name in (
        "runs.db",
        "runs.db-owners/a",
        "logins/token",
        "keys",
        "app/.env",
        "app/.env.local",
        "app/k",
    ):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("private")
    for name, target in {"soft": "runs.db", "vars": "app/.env", ".env": "keys", "app/.env.ci": "k"}.items():
        (root / name).symlink_to(target)
    (root / "hard").hardlink_to(root / "runs.db")
    monkeypatch.setenv("ROUNDTABLE_LOGINS", str(root / "logins"))
    call.off_limits = [root / name for name in ("runs.db", "runs.db-wal", "runs.db-owners")]


@pytest.mark.parametrize(
    "path",
    [
        *("runs.db", "RUNS.DB", "runs.db-wal", "runs.db-wal/x", "runs.db-owners/a", "soft", "hard"),
        *("logins/token", ".env", "keys", "vars", "app/.env", "app/.env.local", "app/.env.ci", "new/.ENV"),
    ],
)
async def test_private_files_are_out_of_reach(call, root, private, path):
    for action in (read_file.run, list_files.run):
        with pytest.raises(ToolError, match="may hold secrets"):
            await action({"path": path}, call)
    for action in (write_file.check, write_file.run):
        with pytest.raises(ToolError, match="may hold secrets"):
            await action({"path": path, "content": "x"}, call)
    assert artifacts(root, [path], call.off_limits) == []
    assert "may hold secrets" in unmet(root, [ExpectedFile(path=path)], call.off_limits)[0]


async def test_listings_and_scans_skip_private_files_but_not_their_neighbours(call, private):
    command = "echo x | tee runs.db-wal logins/new app/.env runs.db2 .env.example .env.local.sample"
    await run_command.run({"command": command}, call)
    assert call.changed_files == {"runs.db2", ".env.example", ".env.local.sample"}
    listed = {line.split()[0] for line in (await list_files.run({}, call)).splitlines()}
    assert listed - {"vars"} == {"app/", "app/k", *call.changed_files}
    assert await read_file.run({"path": ".env.example"}, call) == "x\n"


async def test_a_workspace_may_itself_lie_in_roundtables_folder(call, root):
    call.workspace = root / ".roundtable/work"
    call.workspace.mkdir(parents=True)
    await write_file.run({"path": "a", "content": "x"}, call)
    assert await read_file.run({"path": "a"}, call) == "x"


@pytest.mark.parametrize("path", ["", ".", "new/", "file/below", "pipe", "a\0b", "a\nb", "x" * 300])
async def test_a_bad_destination_is_refused_before_approval(call, root, path):
    (root / "file").touch()
    os.mkfifo(root / "pipe")
    with pytest.raises(ToolError) as refusal:
        await write_file.check({"path": path, "content": "x"}, call)
    assert str(root) not in str(refusal.value)


async def test_the_preview_is_a_diff_and_changes_nothing(call, root):
    (root / "a").write_text("one\ntwo\n")
    assert await write_file.check({"path": "a", "content": "one\n2"}, call) == (
        "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n\\ No newline at end of file\n"
    )
    assert await write_file.check({"path": "d/b", "content": "x\n"}, call) == (
        "--- /dev/null\n+++ b/d/b\n@@ -0,0 +1 @@\n+x\n"
    )
    assert {file.name: file.read_text() for file in root.iterdir()} == {"a": "one\ntwo\n"}


async def test_a_preview_says_what_it_leaves_out(call, root):
    (root / "a").write_bytes(b"\0" * 10)
    diff = await write_file.check({"path": "a", "content": "line\n" * 50_000}, call)
    assert len(diff) < writing.DIFF_CHARS + 100
    assert "10 bytes, all replaced" in diff
    assert diff.endswith("of the diff are not shown]\n")


@pytest.mark.parametrize("text", ["a line 中文\n" * 300, "😀é" * 1000], ids=["lines", "one line"])
async def test_pages_fit_and_add_up_to_the_file(call, root, text):
    (root / "a").write_text(text)
    call.max_chars, offset, read = 400, 0, ""
    while offset is not None:
        page = await read_file.run({"path": "a", "offset": offset}, call)
        assert len(page) <= 400
        note = re.search(r"\n\[The file.*offset=(\d+)\.\]$", page)
        read, offset = (read + page[: note.start()], int(note[1])) if note else (read + page, None)
    assert read == text


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"path": "image"}, "binary"),
        ({"path": "pipe"}, "not a regular file"),
        ({"path": "."}, "a folder"),
        ({"path": "absent"}, "No such file"),
        ({"path": "a\0"}, "null"),
        ({"path": "image", "offset": 10**30}, "past the end"),
    ],
)
async def test_what_is_not_text_is_refused(call, root, arguments, reason):
    (root / "image").write_bytes(b"\x89PNG\0\0")
    os.mkfifo(root / "pipe")
    with pytest.raises(ToolError, match=reason):
        await read_file.run(arguments, call)


async def test_a_listing_enters_neither_links_nor_dependencies(call, root, outside):
    for name in ("src/a.py", "node_modules/b.js"):
        await write_file.run({"path": name, "content": "abc"}, call)
    listed = (await list_files.run({}, call)).splitlines()
    assert listed[-3:] == ["node_modules/", "src/", "src/a.py (3 bytes)"]
    assert [line for line in listed if "door" in line] == ["door (link)"]
    assert await list_files.run({"path": "node_modules"}, call) == "node_modules/b.js (3 bytes)"


async def test_a_long_listing_keeps_the_top_level(call, root):
    (root / "a").mkdir()
    for name in ["z", *(f"a/{number}" for number in range(100))]:
        (root / name).touch()
    call.max_chars = 300
    listing = await list_files.run({}, call)
    assert len(listing) <= 300
    assert "z (0 bytes)\n[There is more." in listing


async def test_without_a_workspace_the_tools_say_so(call):
    call.workspace = None
    with pytest.raises(ToolError, match="no workspace"):
        await list_files.run({}, call)


@pytest.mark.parametrize("path", ["/etc/x", "C:\\x", "../x", "a/../../x", "", ".", "a\0", ".roundtable/x", "a/.env"])
def test_an_expected_path_must_be_inside(path):
    check_expected_path("a/../..b/c")
    with pytest.raises(InvalidInputError):
        check_expected_path(path)


def test_each_unmet_file_is_named(root, outside):
    (root / "big").write_text("x" * (2**20 - 2) + "needle")
    os.mkfifo(root / "pipe")
    assert unmet(root, [ExpectedFile(path="big"), ExpectedFile(path="big", contains="needle")]) == []
    expected = [ExpectedFile(path=path, contains="hidden") for path in ("absent", "big", "link", "pipe")]
    missing, lacking, linked, pipe = unmet(root, expected)
    assert missing == "The expected file 'absent' is missing."
    assert lacking == "The file 'big' does not contain 'hidden'."
    assert "'link' leads outside" in linked
    assert "'pipe': It is not a regular file" in pipe


def test_artifacts_are_the_regular_files_inside(root, outside, monkeypatch):
    (root / "b").write_text("bb")
    (root / "a").write_text("a")
    os.mkfifo(root / "pipe")
    monkeypatch.chdir(root)
    assert artifacts(Path(), ["b", "./b", "a", "gone", "link", "door/secret", "pipe", "."]) == [
        Artifact(path="a", size=1, sha256=hashlib.sha256(b"a").hexdigest()),
        Artifact(path="b", size=2, sha256=hashlib.sha256(b"bb").hexdigest()),
    ]
