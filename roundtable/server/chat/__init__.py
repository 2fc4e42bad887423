"""OpenAI's chat completions, with tables as models."""
