"""Train the denoiser. `python train_denoiser.py --help` lists the settings."""

from tfpnp.commands.train_denoiser import main

if __name__ == "__main__":
    main()
