import asyncio

import pytest

from tests.client.reading import SOLO
from tests.support.panel import Panel, refused


@pytest.fixture
async def rt(connect):
    """No worker takes the runs, so the models need not exist."""
    return await connect(Panel(), SOLO, models=["main", "a", "b"], worker=False, role="admin")


async def launched(rt, **options):
    return await rt.cancel((await rt.start(None, "Go", **options)).id)


async def test_an_override_waits_for_the_next_launch_survives_a_failed_one_and_stays_with_the_session(rt):
    await rt.set_model("a")
    with refused("invalid_input"):
        await rt.start(None, " ")
    assert (await launched(rt, user_id="bob")).model == "main"
    first = await launched(rt)
    follow_up, other = await launched(rt, session_id=first.session_id), await launched(rt)
    assert (first.model, follow_up.model, other.model) == ("a", "a", "main")


async def test_the_latest_override_wins(rt):
    session_id = (await launched(rt)).session_id

    async def model_after(*overrides, **options):
        for override in overrides:
            await rt.set_model(*override)
        return (await launched(rt, **options)).model

    assert await model_after(["a"], ["b"]) == "b"
    assert await model_after(["a"], [None]) == "main"
    assert await model_after(["a"], model="b") == "b"
    assert await model_after(["a", session_id[:-3]]) == "main"
    assert await model_after(session_id=session_id) == "a"
    assert await model_after(["a", session_id], ["b"], session_id=session_id) == "b"
    assert await model_after(session_id=session_id) == "b"


async def test_an_override_that_is_set_during_a_launch_waits_for_the_one_after(rt, monkeypatch):
    await rt.set_model("a")
    reached, go_on = asyncio.Event(), asyncio.Event()
    catalog = rt.server.app.state.service.catalog
    launch = catalog.launch_request

    async def held(*arguments):
        reached.set()
        await go_on.wait()
        return await launch(*arguments)

    monkeypatch.setattr(catalog, "launch_request", held)
    launching = asyncio.create_task(launched(rt))
    await reached.wait()
    await rt.set_model("b")
    go_on.set()
    assert ((await launching).model, (await launched(rt)).model) == ("a", "b")


async def test_a_repeated_request_is_the_same_run_whatever_override_came_between(rt):
    before = await launched(rt, request_id="before")
    await rt.set_model("a")
    assert await launched(rt, request_id="before") == before
    after = await launched(rt, request_id="after")
    await rt.set_model("b")
    assert (await launched(rt, request_id="after"), after.model, (await launched(rt)).model) == (after, "a", "b")
