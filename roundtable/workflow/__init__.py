"""How a run moves: its state, and one executor for each step. See docs/embedding.md."""

from roundtable.workflow.manager import ManagerDispatchExecutor
from roundtable.workflow.state import RoundtableState

__all__ = ["ManagerDispatchExecutor", "RoundtableState"]
