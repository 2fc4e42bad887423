"""Put a task before a panel of language models, and get one answer with its agreement and dissent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roundtable.api import Roundtable
    from roundtable.domain.calibration import Calibration
    from roundtable.domain.errors import RoundtableError
    from roundtable.domain.events import Event
    from roundtable.domain.flow import flow
    from roundtable.domain.runs import Pause, Receipt, Result, Run
    from roundtable.domain.table import Table
    from roundtable.runtime.flow.context import FlowContext
    from roundtable.sync import SyncRoundtable
    from roundtable.tools.function import tool
    from roundtable.tools.protocol import ToolContext

__all__ = [
    "Calibration",
    "Event",
    "FlowContext",
    "Pause",
    "Receipt",
    "Result",
    "Roundtable",
    "RoundtableError",
    "Run",
    "SyncRoundtable",
    "Table",
    "ToolContext",
    "flow",
    "tool",
]

# Names load on first use, so that `roundtable --help` does not wait for SQLAlchemy.
_HOMES = {
    "Calibration": "domain.calibration",
    "Event": "domain.events",
    "FlowContext": "runtime.flow.context",
    "Pause": "domain.runs",
    "Receipt": "domain.runs",
    "Result": "domain.runs",
    "Roundtable": "api",
    "RoundtableError": "domain.errors",
    "Run": "domain.runs",
    "SyncRoundtable": "sync",
    "Table": "domain.table",
    "ToolContext": "tools.protocol",
    "flow": "domain.flow",
    "tool": "tools.function",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'roundtable' has no attribute {name!r}")
        return getattr(import_module(f"roundtable.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
