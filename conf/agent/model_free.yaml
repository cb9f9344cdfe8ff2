# @package _global_
# Nothing is differentiated through the solver: the parameters too are learned from returns.
rules:
  further_actions: false
agent:
  gradient: model_free
  episodes: 8
  batch_size: 8
  buffer_size: 128
  learning_rate: 1e-3
