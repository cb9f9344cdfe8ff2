"""What a policy for any operator sees of its eigenvalues, and does about them."""

from dataclasses import dataclass

import pytest
import torch
from helpers import matrix_of, phantom, relative_error

import tfpnp
from tfpnp.physics import Blur, Holes, Operator, ParallelBeam, Problem
from tfpnp.physics.blur import gaussian_kernel
from tfpnp.solvers import make_solver
from tfpnp.tuning.actions import LEAST_MU
from tfpnp.tuning.loop import solve
from tfpnp.tuning.observations import observation_shape, observe
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.progress import begin
from tfpnp.tuning.rules import Rules
from tfpnp.tuning.spectrum import Spectrum

SHAPE = (24, 20)
IMAGE = phantom(SHAPE)[None, None]
HOLES = Holes((torch.rand(IMAGE.shape, generator=torch.Generator().manual_seed(0)) < 0.4).float())


@pytest.mark.parametrize("domain", ["real", "complex"])
@pytest.mark.parametrize("operator", [HOLES, Blur.of(gaussian_kernel(0.7), SHAPE), ParallelBeam(SHAPE, 9)])
def test_the_mean_eigenvalue_is_found(operator, domain):
    problem = Problem.normalised(operator, operator.forward(IMAGE.cfloat()), 0.01, domain=domain)
    trace = matrix_of(problem.curvature, (1, *SHAPE)).real.trace().item()
    assert Spectrum.of(problem).mean.item() == pytest.approx(trace / IMAGE.numel(), rel=0.15)


@dataclass(frozen=True)
class Weakened(Operator):
    """Solvers see its eigenvalues as they would if a far larger one had set the norm."""

    gain: float

    per_sample = ()
    normalised = True

    def forward(self, image):
        return self.gain * HOLES.forward(image)

    adjoint = forward


def test_a_stored_policy_acts_alike_however_far_the_eigenvalues_lie_under_the_norm(smoothing, tmp_path):
    solver, rules = make_solver("admm", smoothing), Rules(max_steps=3, observation="spectrum")
    untrained = Policy.untrained(solver, rules, width=8, stops=False)
    torch.nn.init.normal_(untrained.actor.tuning[-1].weight, std=0.1)
    untrained.save(tmp_path / "policy.safetensors")
    policy = Policy.load(tmp_path)

    noisy = (IMAGE + 0.02 * torch.randn_like(IMAGE)).cfloat()
    problems = [Problem.normalised(Weakened(gain), Weakened(gain).forward(noisy), 0.02 * gain) for gain in (1, 0.02)]
    seen = [observe(solver, begin(solver, problem), rules) for problem in problems]
    assert seen[0].shape[1:] == observation_shape(solver, rules)
    assert seen[0][0].tolist() == pytest.approx(seen[1][0].tolist(), abs=0.03)
    strong, weak = (solve(solver, problem, policy).parameters for problem in problems)
    assert torch.allclose(strong["eta"], weak["eta"], rtol=0.05)
    assert torch.allclose(strong["mu"], (weak["mu"] - LEAST_MU) / 0.02**2, rtol=0.05)


@pytest.mark.parametrize("phase", [1, 1j**0.5])
def test_the_default_policy_solves_a_matrix_whose_norm_dwarfs_its_other_singular_values(phase):
    image = phase * phantom((32, 32))[None, None]
    matrix = (torch.rand(500, 1024) < 0.5).to(image.dtype)
    pair = (lambda x: x.flatten(1) @ matrix.T, lambda y: (y @ matrix).view(-1, 1, 32, 32))
    result = tfpnp.solve(pair[0](image), pair, 0.0)
    assert relative_error(result.image, image) < 0.15
