# @package _global_
# The design of Wei et al.: convolutions on the state's images, and a one-step gradient through the critic.
rules:
  observation: images
  iterations_per_step: 5
  max_steps: 6
  further_actions: false
agent:
  window: 1
  width: 64
  discount: 0.99
  batch_size: 8
  buffer_size: 128
  replays: 2
  replay_size: 96
  replay_batch_size: 16
  learning_rate: 5e-4
