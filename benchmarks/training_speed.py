"""What training runs spent to come within 0.1 dB of their own best validation score, from their TensorBoard logs.

python benchmarks/training_speed.py RUN_FOLDER...

Seconds include validation. They compare only between unbroken runs on equally loaded cores.
"""

import argparse
from pathlib import Path

from protocol import row, table
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    table("Run", "Best score", "Passes in all", "Seconds", "Within 0.1 dB: step", "Passes", "Seconds")
    for folder in parser.parse_args().runs:
        log = EventAccumulator(str(folder)).Reload()
        scores = log.Scalars("validation/score")
        passes = {0: 0} | {event.step: round(event.value) for event in log.Scalars("throughput/denoiser_passes")}
        best = max(event.value for event in scores)
        close = next(event for event in scores if event.value >= best - 0.1)
        whole, early = ([passes[e.step], round(e.wall_time - scores[0].wall_time)] for e in (scores[-1], close))
        row(folder.name, f"{best:.2f}", *whole, close.step, *early)


if __name__ == "__main__":
    main()
