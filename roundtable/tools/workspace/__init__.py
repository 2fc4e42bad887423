"""Files, commands and the code program, all at work in one folder."""
