# Microseconds in the names keep runs that start together apart.
hydra:
  run:
    dir: outputs/${hydra.job.config_name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${hydra.job.config_name}/sweep_${now:%Y-%m-%d_%H-%M-%S_%f}
  callbacks:
    summary:
      _target_: tfpnp.commands.sweeps.NoteSweep
  job:
    name: ${hydra.job.config_name}
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
    loggers:
      fontTools:  # It would list each step of embedding a font in a PDF.
        level: WARNING
  help:
    app_name: ${hydra.job.config_name}
