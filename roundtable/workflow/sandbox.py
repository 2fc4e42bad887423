"""Jinja's sandbox, without the work that it would repeat at each render."""

from collections.abc import Mapping, MutableMapping
from functools import lru_cache
from typing import Any

from jinja2 import DictLoader, StrictUndefined, Template, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer


class Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self, texts: Mapping[str, str]) -> None:
        super().__init__(
            loader=DictLoader(texts),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
        self.texts = texts
        self._compiled: dict[str, Template] = {}

    def compiled(self, name: str) -> Template:
        if name not in self._compiled:
            self._compiled[name] = self.from_string(_Inliner(self, [name]).visit(self.parse(self.texts[name], name)))
        return self._compiled[name]

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        # Each render copies these, and Jinja's own ChainMap is slow to copy.
        return {**self.globals, **(d or {})}

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Our own data needs none of the sandbox's checks, which take most of a render's time.
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        if attribute in type(obj).__dict__.get("__dataclass_fields__", ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class _Inliner(NodeTransformer):
    """Puts included templates in place, since an include costs as much as a render. Jinja keeps the hard cases."""

    def __init__(self, sandbox: Sandbox, within: list[str]) -> None:
        self._sandbox = sandbox
        self._within = within

    def visit_Template(self, node: nodes.Template) -> nodes.Node:  # noqa: N802
        return self.generic_visit(node) if _is_plain(node) else node

    def visit_Include(self, node: nodes.Include) -> nodes.Node | list[nodes.Node]:  # noqa: N802
        name = node.template.value if isinstance(node.template, nodes.Const) else None
        if not (isinstance(name, str) and name in self._sandbox.texts and node.with_context) or name in self._within:
            return node
        included = self._sandbox.parse(self._sandbox.texts[name], name)
        if not _is_plain(included):
            return node
        _Inliner(self._sandbox, [*self._within, name]).visit(included)
        return included.body


def _is_plain(template: nodes.Template) -> bool:
    """Whether it binds no name outside a loop, and changes no setting, so that it means the same wherever it stands."""
    plain = nodes.Output | nodes.If | nodes.For | nodes.Include
    return all(isinstance(statement, plain) for statement in template.find_all(nodes.Stmt))


@lru_cache(maxsize=64)
def sandbox_for(texts: frozenset[tuple[str, str]]) -> Sandbox:
    """Shared by the tables that have the same prompts, so that those are compiled once."""
    return Sandbox(dict(texts))
