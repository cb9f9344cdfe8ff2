# Simulation for a policy that will meet measured scans: a wider mix, with the errors of estimated maps and noise.
size: 384
crop: 80
truncation: 3.7
outline_share: 0.7
masks: [points, points, lines, lines, equispaced, radial]
acceleration: [1.8, 8.0]
noise: [0.0004, 0.3]
coils: [1, 1, 1, 1, 1, 1, 1, 2, 2, 4, 4, 4, 4, 4, 4, 8, 8, 8, 8, 8, 8, 8, 12, 32]
rough_share: 0.6
calibrated_share: 0.15
partial_fourier_share: 0.07
transposed_share: 0.5
filtered_share: 0.2
correlated_share: 0.25
folded_share: 0.04
noise_error: 30
