"""Raised digits, which would turn 10² into 102 if their formatting were simply dropped."""

_RAISED = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")


def raised(text: str) -> str:
    return text.translate(_RAISED)
