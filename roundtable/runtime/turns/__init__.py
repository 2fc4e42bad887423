"""Making a turn: its model calls and tool calls, each looked up in the journal before it is made."""
