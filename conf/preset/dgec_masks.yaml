# @package _global_
# The D-GEC talk's table and its plot of PSNR against iteration: 8 coils, 40 dB SNR, PDS tuned for each experiment.
solver: dgec
baselines: ["p_vdamp:untuned_constant", "pds:tuned_constant", tuned_constant]
cases: 12
validation_cases: 3
diagnostics: true
data:
  coils: [8]
  snr: 40
sweep:
  masks: [points, lines]
  accelerations: [4, 8]
