"""The MCP client. Enter through `servers`: most other modules import the SDK, which is slow and optional."""
