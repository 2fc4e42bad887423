"""Attachments in batches and through a server."""

import csv

import pytest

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
