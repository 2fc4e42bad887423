"""A Roundtable that is a server elsewhere."""
