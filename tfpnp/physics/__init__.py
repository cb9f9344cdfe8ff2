"""The measurement model.

Axes: images are complex (batch, map sets, height, width), k-space is (batch, coils, height, width) and centred,
coil maps are (batch, map sets, coils, height, width). A number per sample has shape (batch, 1, 1, 1).
"""
