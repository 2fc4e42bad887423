"""The web app. Pages are frames, which the modules in scripts/ fill from the public API."""
