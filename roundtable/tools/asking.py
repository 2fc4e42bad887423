"""The tool with which a seat asks the person a question."""

from roundtable.tools.function import tool


@tool(risk="read")
async def request_clarification(
    question: str,
    missing_fields: list[str] | None = None,
    options: list[str] | None = None,
    assumption: str = "",
) -> str:
    """Ask the user one question, and wait for the answer.

    Ask only for a fact that you cannot find out, and that would change your answer. List the likely answers
    as options, and say what you will assume if the user does not reply.
    """
    # The runtime turns the call into a pause. Only a run that may ask no more comes here.
    return "The user cannot be asked. Go on with a sensible assumption, and state it."
