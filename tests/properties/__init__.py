"""Properties of our parsers, and of runs. They are seeded, so each run of the suite tries the same cases."""

from hypothesis import HealthCheck, settings


def seeded(examples, **more):
    slow = [HealthCheck.too_slow]  # On a busy machine, anything is.
    return settings(
        derandomize=True, database=None, deadline=None, max_examples=examples, suppress_health_check=slow, **more
    )
