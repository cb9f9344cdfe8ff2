"""Choosing a solver's parameters and when to stop: by hand or by a learned policy, in one loop."""
