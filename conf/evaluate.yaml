defaults:
  - evaluate_schema
  - folders
  - data: default
  - preset: default
  - _self_
