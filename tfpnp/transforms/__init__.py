"""Fourier and wavelet transforms, conjugate gradients and random probes."""
