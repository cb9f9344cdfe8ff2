# @package _global_
# Adds the baselines that are slow to tune, and those that see the truth.
baselines: [
  zero_filled, classical, untuned_constant, decaying_schedule, dpir, tuned_constant, tuned_defaults, fitted_schedule,
  tuned_per_setting, greedy, oracle, best_schedule,
]
validation_cases: 54
diagnostics: true
