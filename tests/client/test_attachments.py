"""Attachments in batches and through a server."""

import csv

import pytest

from roundtable.client.batches import _named_file
from tests.support.panel import Panel, equipped, refused, says
from tests.support.pictures import BLUE, RED, colours, plain, shown

WHICH = {"attach_column": "photo", "task_template": "How red is it?"}


def redness(request):
    return says(colours(request)[-1][0])


@pytest.fixture
def sheet(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, content in {"a.png": plain(RED), "b.png": plain(BLUE), "torn.png": plain()[:60]}.items():
        (tmp_path / "photos" / name).write_bytes(content)
    cells = ["photos/a.png", "photos/a.png; photos\\b.png", "photos/torn.png", "photos/gone.png"]
    (tmp_path / "in.csv").write_text("id,photo\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    return tmp_path / "in.csv"


@pytest.fixture(params=["here", "remote"])
async def door(request, open_rt, connect):
    panel = Panel(ann=redness)
    vote = equipped(name="vote")
    if request.param == "here":
        return await open_rt(panel), vote, panel
    return await connect(panel, vote), "vote", panel


async def test_a_batch_shows_each_row_its_pictures_and_pays_again_only_for_changed_ones(door, sheet):
    rt, vote, panel = door
    out = sheet.with_name("out.csv")

    async def verdicts(**options):
        await rt.batch(sheet, vote, out=out, **WHICH, **options)
        return [row["rt_verdict"] or row["rt_error"] for row in csv.DictReader(out.open(encoding="utf-8-sig"))]

    red, blue, torn, gone = await verdicts()
    assert (red, blue, "torn.png" in torn, "gone.png" in gone, panel.calls) == ("255", "0", True, True, {"ann": 2})
    (sheet.parent / "photos/b.png").write_bytes(plain((7, 0, 0)))
    assert ((await verdicts())[:2], panel.calls) == (["255", "7"], {"ann": 3})

    with refused("table_changed"):
        await verdicts(attachments=[plain(BLUE)])
    await verdicts(attachments=[plain(BLUE)], on_change="rerun")
    assert sorted(map(colours, panel.requests[3:])) == [[BLUE, RED], [BLUE, RED, (7, 0, 0)]]


async def test_a_server_takes_only_its_callers_attachments_and_never_a_path(connect, sheet):
    rt = await connect(panel := Panel(ann=redness), equipped(name="vote"))
    run = await rt.run("vote", "How red is it?", attachments=[sheet.parent / "photos/a.png"])
    assert (run.result.verdict, run.attachments) == ("255", ["a.png"])
    with refused("invalid_input", "torn.png' cannot be shown"):
        await rt.run("vote", "How red is it?", attachments=[sheet.parent / "photos/torn.png"])

    ada, bob = await rt.server.caller("ada"), await rt.server.caller("bob")
    sent = (await ada.post("/v1/attachments", files={"file": ("a.png", plain())})).json()["id"]
    assert (await bob.post("/v1/runs", json={"task": "?", "attachments": [sent]})).status_code == 404
    assert (await ada.post("/v1/runs", json={"task": "?", "sources": [sent]})).status_code == 422
    rows = f"id,photo\n1,{sheet.parent / 'photos/b.png'}\n2,some/folder/a.png\n"
    form = WHICH | {"row_attachments": sent, "dry_run": True}
    batch = (await ada.post("/v1/batches", files={"file": ("in.csv", rows)}, data=form)).json()
    assert (batch["summary"]["failed"], batch["summary"]["pending"]) == (1, 1)
    assert len(shown(*panel.requests)) == 1


async def test_a_rows_picture_is_found_by_a_file_url_or_in_another_case(door, sheet):
    rt, vote, _ = door
    rows = [(sheet.parent / "photos/a.png").as_uri(), "Photos\\B.PNG"]
    sheet.write_text("photo\n" + "\n".join(rows))
    await rt.batch(sheet, vote, name="photos", **WHICH)
    assert [row["rt_verdict"] for row in await rt.rows("photos")] == ["255", "0"]


async def test_a_server_finds_a_sent_picture_by_a_file_url_or_in_another_case(connect):
    ada = await (await connect(Panel(ann=redness), equipped(name="vote"))).server.caller("ada")
    files = {"a b.png": RED, "twin.png": RED, "Twin.png": BLUE}
    sent = [await ada.post("/v1/attachments", files={"file": (name, plain(colour))}) for name, colour in files.items()]
    form = WHICH | {"row_attachments": " ".join(one.json()["id"] for one in sent), "dry_run": True}
    rows = "photo\nfile:///C:/Photos/a%20b.png\nA B.PNG\nTwin.png\nTWIN.png\n"
    summary = (await ada.post("/v1/batches", files={"file": ("in.csv", rows)}, data=form)).json()["summary"]
    assert summary["pending"] == 3
    assert "'TWIN.png' was sent more than once" in summary["warnings"][0]


async def test_no_spelling_sends_a_file_outside_the_folder_that_the_sheet_does_not_name(sheet):
    (secret := sheet.parent / "secret.png").write_bytes(plain())
    for name in (secret.as_uri(), "../SECRET.png", str(secret).upper()):
        assert "not in the sheet's folder" in _named_file(name, sheet.parent / "photos", b"photo\na.png").problem
