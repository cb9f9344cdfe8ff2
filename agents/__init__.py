"""The actor-critic agent that learns a tuning policy."""
