import gc
from contextlib import ExitStack

import pytest

from roundtable.runtime.collecting import MANY_RUNS, counting_a_run


@pytest.mark.parametrize(("usual", "is_raised"), [(700, True), (0, False), (50_000, False)])
def test_many_runs_calm_the_collector_for_a_while_unless_the_application_has_tuned_it(request, usual, is_raised):
    request.addfinalizer(lambda before=gc.get_threshold(): gc.set_threshold(*before))  # noqa: B008
    gc.set_threshold(usual)
    with ExitStack() as runs:
        for _ in range(MANY_RUNS):
            assert gc.get_threshold()[0] == usual
            runs.enter_context(counting_a_run())
        assert (gc.get_threshold()[0] > usual) == is_raised
    assert gc.get_threshold()[0] == usual
