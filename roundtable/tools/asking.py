"""The tool with which a seat asks the person a question. The runtime turns its calls into pauses."""

from roundtable.tools.function import tool


@tool(risk="read")
def request_clarification(
    question: str,
    missing_fields: list[str] | None = None,
    options: list[str] | None = None,
    assumption: str = "",
) -> None:
    """Ask the user one question, and wait for the answer.

    Ask only for a fact that you cannot find out, and that would change your answer. List the likely answers
    as options, and say what you will assume if the user does not reply.
    """
