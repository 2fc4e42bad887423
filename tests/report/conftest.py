import pytest


@pytest.fixture(params=["html", "markdown"])
def kind(request):
    return request.param
