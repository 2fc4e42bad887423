"""One reader for each format. All but that of CSV files run in a child process."""
