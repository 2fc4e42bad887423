"""A code task handed to the table's outside program, as one gated tool call."""

from roundtable.models.protocol import ToolCall
from roundtable.runtime import entries
from roundtable.runtime.execution.journal import Reuse
from roundtable.runtime.table.context import TableContext
from roundtable.runtime.table.tool_calls import ToolCalls
from roundtable.tools.workspace.program import ProgramTool
from roundtable.workflow.turns import Turn
from roundtable_store.journal import Entry


async def program_turn(context: TableContext, turn: Turn) -> Entry:
    run = context.run
    config = context.snapshot.table.code
    assert config
    program = ProgramTool(config)
    # Below the attempt's key: to resume a failed code task is to ask for another try.
    key = f"{turn.key}/model/1"

    async def dispatch() -> Entry:
        arguments = {
            "command": config.command,
            "task": turn.task,
            "task_type": run.options.task_type,
            "workspace": run.options.workspace,
        }
        return entries.calls_entry(key, context.state.run_id, turn, [ToolCall(program.spec.name, arguments)], None)

    # A fork runs the program again.
    dispatched = await run.journal.once(key, dispatch, reuse=Reuse(turn.key) if run.claim.is_replay else None)
    tools = {program.spec.name: program}
    gated = ToolCalls(context, turn, tools, policy=config.write_policy, seconds=config.timeout_seconds)
    (result,) = await gated.results(dispatched)
    # After a crash, skipping says that the program's work is to stand.
    if result.data["status"] not in ("ok", "skipped"):
        return entries.failure_entry(turn, "code_task_failed", f"{config.command[0]}: {result.text}")
    text = result.text.strip() or "The program finished, and printed nothing."
    return entries.reply_entry(turn, text, warnings=entries.warnings_of(result))
