"""Excel workbooks. `reading` and `writing` import openpyxl, so they are loaded on first use."""

from importlib.util import find_spec

from roundtable.domain.errors import missing_extra


def require_extra(needed_for: str) -> None:
    if find_spec("openpyxl") is None:
        raise missing_extra("documents", needed_for)
