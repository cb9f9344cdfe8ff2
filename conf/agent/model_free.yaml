# @package _global_
# Nothing is differentiated through the solver: the parameters too are learned from returns.
rules:
  further_actions: false
agent:
  gradient: model_free
  learning_rate: 1e-3
