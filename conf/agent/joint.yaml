# @package _global_
# The denoiser is fine-tuned through the solver together with the policy, on new episodes at every step.
steps: 400
validate_every: 100
validation_cases: 24
data:
  crop: 96
rules:
  step_penalty: 0.015
agent:
  denoiser_learning_rate: 5e-5
  learning_rate: 3e-4
  buffer_size: 0
  batch_size: 6
  pull: 0.005
