"""Plain data that every layer shares: tables, runs, pauses, events and errors."""
