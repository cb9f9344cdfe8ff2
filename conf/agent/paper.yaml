# @package _global_
# Algorithm 1 of Wei et al.: convolutions on the state's images, and a one-step gradient through the critic.
steps: 240
validate_every: 80
validation_cases: 24
rules:
  observation: images
  iterations_per_step: 5
  max_steps: 6
  step_penalty: 0.05
  further_actions: false
agent:
  window: 1
  width: 32
  discount: 0.99
  episodes: 4
  updates: 5
  batch_size: 8
  buffer_size: 128
  replays: 3
  replay_size: 128
  replay_batch_size: 16
  # Less entropy lets the stop policy saturate while every step still pays, and its gradient never returns.
  temperature: 0.1
  learning_rate: 1e-3
  stop_learning_rate: 1e-3
  critic_learning_rate: 2e-3
