"""Working with stored runs: forks, replays, export and import, and pruning."""
