"""Fine-tune the shipped policy and denoiser on simulated scans of printed text, with references and without.

python benchmarks/no_reference.py FOLDER
"""

import argparse
import string
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from protocol import row, table

from tfpnp.agents.settings import AgentSettings, PolicyTraining
from tfpnp.agents.trainer import train_policy
from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.settings import DataSettings
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.loop import solve
from tfpnp.tuning.rules import Rules

SIDE = 48
RUNS = (("psnr", 120), ("held_out", 120), ("held_out", 360))


def draw_pages(folder: Path, count: int, rng: np.random.Generator) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        page = Image.new("L", (SIDE, SIDE))
        text = "\n".join("".join(rng.choice(list(string.ascii_letters), 12)) for _ in range(6))
        ImageDraw.Draw(page).text(tuple(rng.integers(-6, 0, 2)), text, 255, ImageFont.load_default(11), spacing=0)
        page.save(folder / f"page{number}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, rng = parser.parse_args().folder, np.random.default_rng(0)
    for part, count in (("train", 200), ("val", 12), ("test", 24)):
        draw_pages(folder / part, count, rng)

    def data(part: str) -> DataSettings:
        scans = {"masks": ["points"], "acceleration": [2.5, 2.5], "coils": [4], "noise": [0.01, 0.01]}
        return DataSettings(path=str(folder / part), val_path=str(folder / "val"), size=SIDE, **scans)

    policies = {"shipped": None}
    for reward, steps in RUNS:
        agent = AgentSettings(denoiser_learning_rate=2e-4, learning_rate=3e-4, buffer_size=0, batch_size=4, pull=0.001)
        rules = Rules(step_penalty=0.015, further_actions=True)
        options = {"policy": "shipped", "reward": reward, "data": data("train"), "agent": agent, "rules": rules}
        run = policies[f"reward={reward}, {steps} steps"] = folder / f"{reward}{steps}"
        train_policy(PolicyTraining(steps, steps // 2, 12, **options), run)

    examples = [case.example for case in evaluation_sets(data("test"))[0].cases(24, seed=0)]
    table("Policy", "PSNR", "Worst")
    for name, policy in policies.items():
        solver, controller = choose_controller("admm", None, policy)
        scores = [float(example.psnr(solve(solver, example.problem, controller).image)) for example in examples]
        row(name, f"{np.mean(scores):.2f}", f"{min(scores):.2f}")


if __name__ == "__main__":
    main()
