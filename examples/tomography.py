"""Solve a DeepInverse physics: pip install deepinv."""

import deepinv

import tfpnp

image = deepinv.utils.phantoms.generate_shepp_logan(128)[None, None]
physics = deepinv.physics.Tomography(angles=30, img_width=128, noise_model=deepinv.physics.GaussianNoise(0.005))
result = tfpnp.solve(physics(image), physics, domain="positive")
print(f"{deepinv.metric.PSNR()(result.image, image).item():.1f} dB in {result.iterations} iterations")
