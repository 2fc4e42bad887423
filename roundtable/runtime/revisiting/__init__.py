"""What can be done with a run's record: forks, replays, export and import, and pruning."""
