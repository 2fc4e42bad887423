import shutil

import pytest

from roundtable import SyncRoundtable


@pytest.fixture(params=["html", "markdown"])
def kind(request):
    return request.param


@pytest.fixture(scope="package")
def empty_db(tmp_path_factory):
    path = tmp_path_factory.mktemp("reports") / "empty.db"
    with SyncRoundtable(path) as rt:
        rt.runs()
    return path


@pytest.fixture
def db(empty_db, tmp_path):
    """A copy, since making a database takes longer than these tests' runs."""
    return shutil.copy(empty_db, tmp_path / "runs.db")
