"""What seats can do besides talk: Python functions, the workspace, sources, the web and MCP servers."""
