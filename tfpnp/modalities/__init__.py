"""The built-in modalities besides MRI, with one file for each measurement model."""
