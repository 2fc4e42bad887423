"""The flows whose code this process has, by name and version."""

from collections.abc import Iterable

from roundtable.domain.errors import InvalidInputError, SetupError
from roundtable.domain.flow import Flow


class FlowRegistry:
    def __init__(self, given: Iterable[Flow] = ()) -> None:
        self._flows: dict[str, dict[int, Flow]] = {}
        for flow in [given] if isinstance(given, Flow) or not isinstance(given, Iterable) else given:
            if not isinstance(flow, Flow):
                raise InvalidInputError(f"flows takes a list of functions under @roundtable.flow, not {flow!r}.")
            if self._flows.get(flow.name, {}).get(flow.version, flow) is not flow:
                raise InvalidInputError(f"Two flows are version {flow.version} of '{flow.name}'.")
            self.add(flow)
        # Only these are offered to a server's callers.
        self.given = [versions[max(versions)] for versions in self._flows.values()]

    def add(self, flow: Flow) -> None:
        """Take in a flow that a caller launches. It replaces one of its name and version, as after a fix."""
        self._flows.setdefault(flow.name, {})[flow.version] = flow

    def newest(self, name: str) -> Flow | None:
        versions = self._flows.get(name)
        return versions[max(versions)] if versions else None

    def require(self, pinned: Flow) -> Flow:
        """The flow that a run began with, with its function. Raises `SetupError` if this process lacks it."""
        versions = self._flows.get(pinned.name, {})
        if pinned.version not in versions:
            has = f"has only version {' and '.join(map(str, sorted(versions)))}" if versions else "does not have it"
            raise SetupError(
                f"The run needs version {pinned.version} of the flow '{pinned.name}', and this process {has}. "
                "Give that version to Roundtable(flows=[...]), and to commands with --app.",
                code="unknown_flow",
            )
        return versions[pinned.version]
