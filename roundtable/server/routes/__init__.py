"""The routes. Each parses a request, calls an operation, and returns what it says."""

from roundtable.server.routes import (
    ag_ui,
    batches,
    files,
    keys,
    links,
    operating,
    pauses,
    runs,
    sessions,
    showing,
    tables,
)

ROUTERS = [
    runs.router,
    pauses.router,
    sessions.router,
    tables.router,
    files.router,
    batches.router,
    showing.router,
    ag_ui.router,
    keys.router,
    operating.router,
    operating.keyless,
    links.keyless,
]
