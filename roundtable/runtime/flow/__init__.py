"""A flow as a `Program`: the user's function, and the calls that it makes through the journal."""
