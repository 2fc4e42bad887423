"""The calls of `Roundtable`, on a server."""
