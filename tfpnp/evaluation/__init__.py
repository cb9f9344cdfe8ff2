"""Comparing a policy with hand-tuned baselines on the same measurements."""
