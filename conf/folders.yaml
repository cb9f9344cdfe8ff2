# Microseconds in the names keep runs that start together apart.
hydra:
  run:
    dir: outputs/${hydra.job.config_name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${hydra.job.config_name}/sweep_${now:%Y-%m-%d_%H-%M-%S_%f}
  job:
    name: ${hydra.job.config_name}
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
  help:
    app_name: ${hydra.job.config_name}
