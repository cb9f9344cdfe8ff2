# @package _global_
# The D-GEC talk's plots of PSNR and SSIM against measurement SNR, with a point mask.
defaults:
  - dgec_masks
  - _self_
diagnostics: false
sweep:
  masks: [points]
  accelerations: [4]
  snrs: [10, 25, 40]
