"""Small grammars for what models write. Each must account for a whole line, and gives None where it is not sure."""
