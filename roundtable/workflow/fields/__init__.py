"""The vote on each field of `output_schema`: its schema, the seats' replies, the count, the rounds and the result."""
