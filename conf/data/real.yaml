# Images that are known to be real and not negative, most of them with one coil, as in the TFPnP paper.
crop: null
real_share: 1.0
masks: [radial, radial, radial, points, lines]
acceleration: [1.7, 10.0]
noise: [0.006, 0.12]
coils: [1, 1, 1, 1, 1, 1, 1, 8]
rough_share: 0.2
noise_error: 1.2
