# @package _global_
# D-GEC against P-VDAMP and tuned PDS, for point and line masks at 4 and 8 fold, with 8 coils at 40 dB SNR.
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
