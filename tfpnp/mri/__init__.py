"""Cartesian MRI: from raw files to problems, and from solutions to images."""
