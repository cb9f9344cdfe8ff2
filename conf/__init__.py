"""Hydra configs. Their types and defaults are the settings dataclasses."""
