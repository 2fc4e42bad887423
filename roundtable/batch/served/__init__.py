"""Batches on a server. The sheet lies in the database, so any server can take it up, and go on after a crash."""
