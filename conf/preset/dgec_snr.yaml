# @package _global_
# The methods of dgec_masks against measurement SNR, with a 4-fold point mask.
defaults:
  - dgec_masks
  - _self_
diagnostics: false
sweep:
  masks: [points]
  accelerations: [4]
  snrs: [10, 25, 40]
