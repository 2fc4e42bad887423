"""The routes. Each parses a request, calls an operation, and returns what it says."""

from roundtable.server.routes import (
    a2a,
    ag_ui,
    batches,
    chat,
    files,
    keys,
    mcp,
    operating,
    pauses,
    reviews,
    runs,
    sessions,
    showing,
    tables,
)

_MODULES = (runs, pauses, sessions, tables, files, batches, reviews, showing, ag_ui, chat, mcp, a2a, keys, operating)
ROUTERS = [*(module.router for module in _MODULES), operating.keyless, keys.keyless]
