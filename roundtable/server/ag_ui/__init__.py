"""The AG-UI protocol, to and from our own terms. Nothing here reads or writes anything."""
