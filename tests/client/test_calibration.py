"""Calibrating a server's batch, and running under the calibration with no file on the server."""

from roundtable.client import batches
from roundtable.domain.batches import ServedBatch
from tests.support.panel import refused, until
from tests.support.voters import rows, voters, voting


async def test_a_servers_batch_is_calibrated_and_the_calibration_applied(connect, tmp_path):
    rt = await connect(voters(), voting(name="five"))
    await rt.batch(rows(range(20)), "five", name="pilot")
    calibration = await rt.calibrate("pilot", expected_column="gold", accuracy=0.6, recall={"a": 0.3})
    assert (calibration.recall, calibration.measured.curve[-1].share) == ({"A": 0.3}, 1)
    with refused("too_few_labels", "0 of 20 rows reviewed"):
        await rt.calibrate("pilot")

    calibration.save(path := tmp_path / "calibration.json")
    await rt.batch(rows(range(3)), "five", name="all", calibration=path, stop_when_sure=True)
    assert all(run.result.confidence for run in await rt.runs(limit=3))

    # A path that the server could read is still only text to it.
    with refused("invalid_input", "The form's calibration is not a calibration"):
        await rt._api.send("POST", "batches", files={"file": ("a.txt", b"Row 1?")}, data={"calibration": str(path)})

    await rt.batch(rows(range(2)), "five", name="plain")
    route = batches.path_of(served := await batches.require(rt._api, "plain"), "calibration")
    body = {"calibration": calibration.model_dump(mode="json")}
    with refused("table_changed"):
        await rt._api.post(ServedBatch, route, body)
    await rt._api.post(ServedBatch, route, body | {"on_change": "rerun"})

    async def is_done():
        return (await rt._api.get(ServedBatch, batches.path_of(served))).status == "done"

    await until(is_done)
    assert all(row["rt_confidence"] for row in await rt.rows("plain"))
