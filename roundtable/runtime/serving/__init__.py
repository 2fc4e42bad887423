"""The rules that only a server needs. They know who is calling, but nothing of HTTP."""
