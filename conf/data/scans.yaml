# Simulation for a policy that will meet measured scans: a wider mix, with the errors of estimated maps and noise.
crop: null
masks: [points, lines, equispaced, radial]
acceleration: [1.5, 9.0]
noise: [0.001, 0.08]
coils: [1, 8, 8]
real_share: 0.1
rough_share: 0.7
calibrated_share: 0.5
partial_fourier_share: 0.15
noise_error: 1.5
