# Simulation for a policy that will meet measured scans: a wider mix, with the errors of estimated maps and noise.
size: 256
crop: 96
truncation: 2.6
outline_share: 0.7
masks: [points, lines, equispaced, radial]
acceleration: [1.8, 10.0]
noise: [0.0007, 0.05]
coils: [1, 1, 4, 8, 8, 8, 8, 8]
rough_share: 0.7
calibrated_share: 0.25
partial_fourier_share: 0.1
noise_error: 1.7
