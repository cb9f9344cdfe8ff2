"""Radial, spiral and other 2-D trajectories: from samples to the problems that solvers take."""
