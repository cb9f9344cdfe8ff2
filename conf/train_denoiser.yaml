defaults:
  - train_denoiser_schema
  - folders
  - _self_
