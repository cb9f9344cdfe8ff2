"""Compare a policy with hand-tuned baselines. `python evaluate.py --help` lists the settings."""

from tfpnp.commands.evaluate import main

if __name__ == "__main__":
    main()
