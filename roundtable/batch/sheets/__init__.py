"""Reading and writing the sheets of a batch. docs/sheets.md has the rules."""
