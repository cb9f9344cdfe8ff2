"""The command-line entry points. They import torch only once the arguments are read, so `--help` is quick."""
