import pandas as pd

from tests.batch.conftest import clerk, solo


async def test_a_frame_goes_to_the_server_and_comes_back_with_its_types(connect):
    rt = await connect(clerk(), solo(name="solo"))
    given = pd.DataFrame({"task": ["a", "bb"], "gold": pd.array([1, None], dtype="Int8")}, index=["x", "y"])
    assert (await rt.batch(given, "solo", name="typed")).out == ""
    frame = await rt.rows("typed", format="pandas")
    pd.testing.assert_frame_equal(frame[given.columns], given)
    assert [(row["gold"], row["rt_verdict"]) for row in await rt.rows("typed")] == [(1, "1"), (None, "2")]
