"""An MCP server, whose tools are tables. Only this package's modules need the `mcp` extra."""
