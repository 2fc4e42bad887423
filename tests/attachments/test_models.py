"""Pictures on their way to the providers, and what a model gets that cannot see."""

import base64
import json

import pytest
from PIL import Image, ImageDraw

from roundtable import Table
from tests.batch.test_deferred import HASTE
from tests.support.batch_provider import MODELS, BatchProvider
from tests.support.openai_server import Failure
from tests.support.panel import Panel, equipped, prompt, says, table
from tests.support.pictures import pdf, plain, saved, shown

BLIND = {"main": {"vision": False}}
INVOICE = "This invoice comes to 120 euros in all."


@pytest.fixture(autouse=True)
def _keys_and_quick_polls(monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(variable, "test-key")
    for setting in HASTE:
        monkeypatch.setattr(*setting)


def seated(**models):
    seats = [{"id": name, "model": name} for name in models]
    return Table(models=models, seats=seats, routing=False, vote="number")


@pytest.mark.parametrize("deferred", [False, True])
async def test_each_protocol_gets_the_picture_in_its_own_form(open_rt, deferred):
    calls = []
    with BatchProvider(lambda call: calls.append(call) or says(1)) as provider:
        hosted = seated(**{name: provider.model(name, deferred=deferred) for name in MODELS})
        run = await (await open_rt()).run(hosted, "Which colour?", attachments=[plain()])
    assert run.result.tally.positions == {"1": list(MODELS)}
    sent = {call.protocol: json.dumps(call.body) for call in calls}
    data = base64.b64encode(plain()).decode()
    assert f'"image_url": {{"url": "data:image/png;base64,{data}"' in sent["chat"]
    assert f'"image_url": "data:image/png;base64,{data}"' in sent["responses"]
    assert all(part in sent["anthropic"] for part in ('"type": "image"', '"media_type": "image/png"', data))
    assert all(part in sent["gemini"].replace("-", "+").replace("_", "/") for part in ("inlineData", data))


@pytest.mark.parametrize(
    ("refusal", "deferred"),
    [
        (Failure(400, "Invalid content type. image_url is only supported by certain models."), True),
        (Failure(404, "No endpoints found that support image input"), False),
        (Failure(500, "image input is not supported - hint: you may need to provide the mmproj"), False),
    ],
)
async def test_a_server_that_refuses_pictures_gets_their_text(open_rt, refusal, deferred):
    def script(call):
        return refusal if "image_url" in json.dumps(call.body) else says(120 if INVOICE in call.prompt else 0)

    with BatchProvider(script) as provider:
        hosted = seated(text=provider.model(deferred=deferred))
        run = await (await open_rt()).run(hosted, "How much?", attachments=[pdf(INVOICE)])
    assert run.result.verdict == "120"
    assert any("text cannot see pictures" in warning for warning in run.result.warnings)


@pytest.mark.usefixtures("with_ocr")
async def test_a_model_that_cannot_see_gets_ocr_text_that_is_read_once(open_rt, sql, caplog):
    image = Image.new("RGB", (700, 80), "white")
    ImageDraw.Draw(image).text((10, 20), INVOICE, "black", font_size=32)
    rt = await open_rt(panel := Panel())
    run = await rt.run(table(models=BLIND), "How much?", attachments=[saved(image)])
    assert all("120 euros" in prompt(request) and not shown(request) for request in panel.requests)
    assert ["OCR" in warning for warning in run.result.warnings] == [True]
    assert caplog.text.count("by OCR") == 1
    assert (await rt.replay(run.id)).matches
    await rt.prune(0)
    assert sql("SELECT count(*) FROM rt_documents") == [(0,)]


@pytest.mark.usefixtures("without_ocr")
async def test_a_seat_that_would_get_nothing_is_refused_but_a_chair_goes_on(open_rt):
    rt = await open_rt(models={"main": (panel := Panel()), "eyes": panel})
    run = await rt.run(equipped(models=BLIND), "Which colour?", attachments=[plain()])
    assert (run.status, panel.calls) == ("failed", {})
    assert "cannot see" in run.error.message
    assert "'ocr' extra" in run.error.message
    mixed = Table(model="main", models=BLIND, seats=[{"id": "ann", "model": "eyes"}, {"id": "bob"}])
    run = await rt.run(mixed, "Which colour?", attachments=[plain()])
    assert [absent.seat for absent in run.result.absent] == ["bob"]
    assert "Do not guess" in prompt(panel.of("chair")[0])
