"""Train a tuning policy. `python train.py --help` lists the settings."""

from tfpnp.commands.train import main

if __name__ == "__main__":
    main()
