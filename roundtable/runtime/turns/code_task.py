"""A code task handed to the table's outside program, as one gated tool call."""

from roundtable.models.protocol import ToolCall
from roundtable.runtime import entries
from roundtable.runtime.revisiting.heritage import DivergedError
from roundtable.runtime.turns.sitting import Sitting
from roundtable.runtime.turns.tool_calls import ToolCalls
from roundtable.tools.workspace.program import ProgramTool
from roundtable.workflow.turns import Turn
from roundtable_store.journal import Entry


async def hand_to_program(sitting: Sitting, turn: Turn) -> Entry:
    config, options = sitting.cast.place.table.code, sitting.work.options
    assert config
    if (heritage := sitting.work.heritage) and heritage.offline:
        if turn.key not in heritage.journal:
            raise DivergedError(turn.key, missing=True)
        return heritage.journal[turn.key]
    program = ProgramTool(config)
    # Below the attempt's key: to resume a failed code task is to ask for another try.
    key = f"{turn.key}/model/1"
    if not (dispatch := sitting.scribe.find(key)):
        arguments = {
            "command": config.command,
            "task": turn.task,
            "task_type": options.task_type,
            "workspace": options.workspace,
        }
        calls = [ToolCall(program.spec.name, arguments)]
        dispatch = await sitting.scribe.write(entries.calls_entry(key, sitting.state.run_id, turn, calls, None))
    tools = {program.spec.name: program}
    gated = ToolCalls(sitting, turn, tools, policy=config.write_policy, seconds=config.timeout_seconds)
    (result,) = await gated.settle(dispatch)
    # After a crash, skipping says that the program's work is to stand.
    if result.data["status"] not in ("ok", "skipped"):
        return entries.failure_entry(turn, "code_task_failed", f"{config.command[0]}: {result.text}")
    text = result.text.strip() or "The program finished, and printed nothing."
    return entries.reply_entry(turn, text, notes=result.data.get("notes"))
