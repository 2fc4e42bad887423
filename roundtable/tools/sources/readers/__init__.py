"""One reader for each format. All but `delimited` need the `documents` extra, and run in a child process."""
