"""What other tools' protocols share: MCP, OpenAI's chat completions and A2A. Each only translates to this."""
