"""What is listed here must keep working in every later release."""

import importlib

import pytest

PUBLIC = {
    "roundtable": "Event Pause Receipt Result Roundtable RoundtableError Run SyncRoundtable Table ToolContext tool",
    "roundtable.client": "RemoteRoundtable Subscription",
    "roundtable.models": "Message Model ModelError ModelRequest Reply ToolCall ToolSpec",
    "roundtable.server": "Limits Principal create_app",
    "roundtable.testing": "FunctionModel Reply ScriptedModel ToolCall",
    "roundtable.workflow": "ManagerDispatchExecutor RoundtableState",
    "roundtable_store": "Base ParticipantRow SessionRow Store StoreError make_store",
}


@pytest.mark.parametrize(("name", "names"), PUBLIC.items(), ids=list(PUBLIC))
def test_a_module_exports_exactly_its_public_names(name, names):
    module = importlib.import_module(name)
    assert [getattr(module, export).__name__ for export in module.__all__] == names.split()
