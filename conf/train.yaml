defaults:
  - train_schema
  - folders
  - agent: default
  - data: default
  - _self_
