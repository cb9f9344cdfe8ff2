"""Ship the general policy for complex images too, with `unet`, which takes them: python tools/general_for_complex.py"""

from dataclasses import replace

from tfpnp.denoisers import load_denoiser
from tfpnp.solvers.admm import Admm
from tfpnp.transforms.wavelets import HAAR
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.shipped import policy_file

# Among the observations, it follows the images' energies, the typical eigenvalues, the noise and the finest detail.
IS_REAL = (2 + len(Admm.observed)) * HAAR.subbands + 2

policy = Policy.load(policy_file("general", "real", "admm", "unet_general"))
policy.actor.standardise.spread[IS_REAL] = 1e9  # It was the same in all of training, so it must have no effect.
policy.fit = replace(policy.fit, denoiser=load_denoiser("unet").identity)
policy.save(policy_file("general", "complex", "admm", "unet"))
