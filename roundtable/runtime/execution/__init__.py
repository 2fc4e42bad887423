"""One claimed run, whatever its program: its journal, events, budget and tool calls. Nothing here knows of seats."""
