"""The routes. Each parses a request, asks the runtime, and returns what it says."""

from roundtable.server.routes import files, keys, links, operating, pauses, runs, sessions, tables

ROUTERS = [
    runs.router,
    pauses.router,
    sessions.router,
    tables.router,
    files.router,
    keys.router,
    operating.router,
    operating.keyless,
    links.keyless,
]
