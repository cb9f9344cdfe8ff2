"""The modality of missing pixels."""

import torch
from numpy.random import Generator

from tfpnp.data.conditions import Conditions, Uniform
from tfpnp.data.modality import Modality
from tfpnp.errors import require
from tfpnp.physics.holes import Holes


class Inpaint(Modality):
    """Each pixel is lost with the probability `missing`."""

    name = "inpaint"
    conditions = {"missing": Uniform(0.3, 0.9)}

    def operator(self, shape: tuple[int, int], conditions: Conditions, rng: Generator) -> Holes:
        require(0 <= conditions["missing"] < 1, f"missing must be a share under 1, but is {conditions['missing']}")
        return Holes(torch.from_numpy(rng.random((1, 1, *shape)) >= conditions["missing"]).float())
