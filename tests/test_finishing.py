"""The last data step."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_examples

from tfpnp.mri.calibration.finishing import Finishing
from tfpnp.mri.framing import Framing
from tfpnp.transforms.algebra import root_sum_of_squares

SHAPE = (64, 64)


def added_noise(noise):
    """What finishing adds to the true image in tissue and in air, in units of the noise that was measured."""
    examples = make_examples(1, SHAPE, coils=1, noise=noise, acceleration=4)
    finished = Finishing(torch.ones(1, 1, 1, dtype=torch.complex64), Framing.whole(SHAPE))
    error = finished.image(examples.problem, examples.exact).abs() - root_sum_of_squares(examples.exact)
    measured = float(examples.problem.noise_std) * np.sqrt(1 / 4)
    return [
        float(error[part].square().mean().sqrt()) / measured for part in (examples.truth > 0.2, examples.truth == 0)
    ]


def test_faint_samples_go_back_into_tissue_but_not_into_air():
    tissue, air = added_noise(0.001)
    assert tissue == pytest.approx(1, abs=0.1)
    assert air < 0.25


def test_heavy_noise_stays_out():
    assert max(added_noise(0.1)) < 0.25


def test_noise_alone_leaves_no_haze_in_many_coils():
    examples = make_examples(1, SHAPE, coils=8, noise=0.2, acceleration=4)
    problem = examples.problem
    finished = Finishing(torch.eye(8, dtype=torch.complex64)[None], Framing.whole(SHAPE)).image(problem, examples.exact)
    assert finished.abs()[examples.truth == 0].mean() < 0.05 * examples.problem.noise_std


@pytest.mark.parametrize("factor", [0.1, 10])
def test_the_level_told_changes_nothing(factor):
    examples = make_examples(1, SHAPE, coils=1, noise=0.001, acceleration=4)
    mistold = replace(examples.problem, noise_std=factor * examples.problem.noise_std)
    finishing = Finishing(torch.ones(1, 1, 1, dtype=torch.complex64), Framing.whole(SHAPE))
    assert torch.equal(*(finishing.image(problem, examples.exact) for problem in (examples.problem, mistold)))
