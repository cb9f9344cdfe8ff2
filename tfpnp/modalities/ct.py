"""The modality of sparse-view tomography."""

from functools import lru_cache

import numpy as np
from numpy.random import Generator

from tfpnp.data.conditions import Conditions
from tfpnp.data.modality import Modality
from tfpnp.errors import require
from tfpnp.physics.parallel_beam import ParallelBeam


class Ct(Modality):
    """Parallel-beam projections at `views` angles, spread evenly over `arc` degrees."""

    name = "ct"
    conditions = {"views": [20, 30, 60], "arc": [180]}
    baselines = {"fbp": "zero_filled", "tv": "tv_admm:tuned_defaults"}

    def operator(self, shape: tuple[int, int], conditions: Conditions, rng: Generator) -> ParallelBeam:
        views, arc = conditions["views"], conditions["arc"]
        require(isinstance(views, int) and views >= 1, f"views must be a whole number from 1, but is {views}")
        require(isinstance(arc, int | float) and 0 < arc <= 360, f"arc must be over 0 and up to 360°, but is {arc}")
        return _scanner(shape, views, arc)


@lru_cache(maxsize=32)
def _scanner(shape: tuple[int, int], views: int, arc: float) -> ParallelBeam:
    """Problems share a batch only if they share the very same operator."""
    return ParallelBeam(shape, np.arange(views) * arc / views, unit="degrees")
