"""Tables as A2A agents. Only this package's modules need the `a2a` extra."""
