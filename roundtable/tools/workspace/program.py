"""The outside program that takes code tasks, as a tool, so that it is approved and journalled like one."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from roundtable.domain.errors import SetupError
from roundtable.domain.text import clean_text
from roundtable.domain.tooling import CodeProgram, Risk
from roundtable.models.protocol import ToolSpec
from roundtable.tools.protocol import BadArgumentsError, Invocation, ToolError
from roundtable.tools.workspace.capture import Capture
from roundtable.tools.workspace.paths import workspace_of
from roundtable.tools.workspace.running import clean_environment, ending, run_in_workspace

_TAIL_CHARS = 2_000


class _Arguments(BaseModel):
    task: str
    task_type: str | None = None
    # Only for the approver to read. What runs, and where, never comes from a call's arguments.
    command: list[str] = []
    workspace: str = ""


class ProgramTool:
    risk: Risk = "high"

    def __init__(self, config: CodeProgram) -> None:
        self._config = config
        self.spec = ToolSpec(
            "code_program", "Hand a code task to the configured program.", _Arguments.model_json_schema()
        )

    async def check(self, arguments: Mapping[str, Any], call: Invocation) -> str | None:
        _parsed(arguments)
        workspace_of(call)
        self._setup()
        return None

    async def run(self, arguments: Mapping[str, Any], call: Invocation) -> str:
        given = _parsed(arguments)
        (argv, passed) = self._setup()
        env = clean_environment(home=str(Path.home())) | passed
        env |= {
            "ROUNDTABLE_TASK_TYPE": given.task_type or "",
            "ROUNDTABLE_RUN_ID": call.context.run_id,
            "ROUNDTABLE_CALL_ID": call.context.call_id,
        }
        stdout = Capture(call.max_chars, passed.values())
        stderr = Capture(_TAIL_CHARS, passed.values())
        status = await run_in_workspace(
            argv, call, env=env, stdout=stdout, stderr=stderr, stdin=clean_text(given.task).encode()
        )
        if status == 0:
            return stdout.text()
        how = f"timed out: it may take {call.seconds:g} s" if status is None else f"ended with {ending(status)}"
        room = min(_TAIL_CHARS, call.max_chars // 3)
        report = f"The code program {how}.\n{stderr.tail(room)}".strip()
        if printed := stdout.tail(room).strip():
            report += f"\nIts standard output:\n{printed}"
        raise ToolError(report)

    def _setup(self) -> tuple[list[str], dict[str, str]]:
        try:
            return _command_line(self._config), _passed_variables(self._config)
        except SetupError as error:
            raise ToolError(error.message) from None


def check_program(config: CodeProgram) -> None:
    """Raise `SetupError` if this process could not start the program."""
    _command_line(config)
    _passed_variables(config)


def _command_line(config: CodeProgram) -> list[str]:
    name, *arguments = config.command
    if (found := shutil.which(name)) is None:
        raise SetupError(
            f"The code program '{name}' was not found. Install it, or give its full path in [code] command.",
            code="unknown_tool",
        )
    # Absolute, so that a file of the same name in the workspace cannot take its place.
    return [str(Path(found).absolute()), *arguments]


def _passed_variables(config: CodeProgram) -> dict[str, str]:
    if unset := [name for name in config.pass_env if not os.environ.get(name)]:
        raise SetupError(f"Set {', '.join(unset)}: [code] pass_env lists it.", code="missing_key")
    return {name: os.environ[name] for name in config.pass_env}


def _parsed(arguments: Mapping[str, Any]) -> _Arguments:
    try:
        return _Arguments.model_validate(arguments)
    except ValidationError as error:
        detail = error.errors()[0]
        raise BadArgumentsError(f"Bad arguments. {detail['loc'][0]}: {detail['msg']}.") from None
