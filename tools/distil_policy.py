"""Turn an ADMM policy that trusts the noise level into one that checks it against the data term's gradient.

The teacher is told the true level. The student learns to choose the same parameters when it is told a wrong one, for
the scan as it is and transposed. After the first round the student drives, so it learns to return from its own mistakes
(DAgger; Ross, Gordon and Bagnell 2011). It learns to stop from the PSNR that followed each state.

python tools/distil_policy.py TEACHER IMAGES VALIDATION_IMAGES FOLDER

FOLDER keeps each round's lessons, so a second run goes on from them, or tries another step penalty.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from omegaconf import OmegaConf
from torch import Tensor

from tfpnp import batches
from tfpnp.data.dataset import training_sets
from tfpnp.data.examples import Examples
from tfpnp.data.settings import DataSettings
from tfpnp.tuning.actor import squash
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.observations import observe
from tfpnp.tuning.policy import FILE_NAME, Policy
from tfpnp.tuning.progress import Progress, advance, begin
from tfpnp.tuning.rules import Observation
from tfpnp.tuning.spectrum import Spectrum

EPISODES_IN_A_ROUND = 384
EPISODES_AT_ONCE = 96
EXPLORATION = 0.04
SETTLED = 0.01  # dB gained in three iterations, under which an episode is cut short.
ONE_COIL_COST = 0.5  # Of an iteration with several, which needs conjugate gradients.
NEARLY_RIGHT = 1.25  # The spread of a good estimate of the level. Half the levels told are such.
# ADMM's five single parameters, then `colour` with the subbands of row and column differences swapped.
TRANSPOSED = [*range(6), *(first + offset for first in (6, 9, 12, 15) for offset in (1, 0, 2))]

parser = argparse.ArgumentParser(description=__doc__)
for name in ("teacher", "images", "validation_images"):
    parser.add_argument(name)
parser.add_argument("folder", type=Path)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--noise", type=float, nargs=2, help="its range in new rounds, if not that of data=scans")
parser.add_argument("--step-penalty", type=float, default=0.16)
arguments = parser.parse_args()

mix = OmegaConf.to_container(OmegaConf.load(Path(__file__).parents[1] / "conf/data/scans.yaml"))
mix["noise"] = arguments.noise or mix["noise"]
solver, teacher = choose_controller("admm", None, arguments.teacher)
rules = replace(teacher.rules, observation=Observation.gradient, step_penalty=arguments.step_penalty)


def wrong_factors(count: int) -> Tensor:
    nearly_right = NEARLY_RIGHT ** torch.randn(count)
    far_off = mix["noise_error"] ** (2 * torch.rand(count) - 1)
    return torch.where(torch.rand(count) < 0.5, nearly_right, far_off).view(-1, 1, 1, 1)


def transposed(progress: Progress) -> Progress:
    return batches.map_tensors(lambda values: values.mT if values.ndim >= 4 else values, progress)


def lesson(progress: Progress, factors: Tensor, action: Tensor) -> dict[str, Tensor]:
    """What the student sees when told a wrong level, its default action then, and the action that it should take."""
    told = replace(progress, problem=replace(progress.problem, noise_std=factors * progress.problem.noise_std))
    seen = {"observation": observe(solver, told, rules), "default": teacher.actions.default(told.problem)}
    return seen | {"action": action, "sample": progress.position, "step": progress.iterations}


@torch.no_grad()
def play(examples: Examples, student: Policy | None) -> dict[str, Tensor]:
    """The lessons of a batch of episodes. `gains` are the dB gained after each further number of steps."""
    progress = begin(solver, examples.problem)
    spectrum = Spectrum.of(transposed(progress).problem)
    factors = wrong_factors(len(examples))
    psnr = torch.full((len(examples), 2 * rules.max_steps), -torch.inf)
    psnr[:, 0] = examples.psnr(solver.image(progress.state))
    lessons = []
    for step in range(rules.max_steps):
        running = progress.position
        default = teacher.actions.default(progress.problem)
        offset = teacher.actor.offset(observe(solver, progress, teacher.rules))
        action = squash(default, offset)
        own = lesson(progress, factors[running], action)
        turned = replace(transposed(progress), spectrum=batches.take(spectrum, running))
        lessons += [own, lesson(progress, wrong_factors(len(running)), action)]
        lessons += [lesson(turned, wrong_factors(len(running)), action[:, TRANSPOSED]) for _ in range(2)]
        if student:
            default, offset = own["default"], student.actor.offset(own["observation"])
        explored = squash(default, offset + EXPLORATION * torch.randn_like(offset) * 0.8**step)
        progress = advance(solver, progress, teacher.actions.decode(explored), 1)
        psnr[running, step + 1] = batches.take(examples, running).psnr(solver.image(progress.state))
        if step >= 6:
            goes_on = (psnr[running, step + 1] - psnr[running, step - 2] > SETTLED).nonzero()[:, 0]
            if not len(goes_on):
                break
            progress = batches.take(progress, goes_on)
    found = joined(lessons)
    ahead = psnr[found.pop("sample")[:, None], found["step"][:, None] + torch.arange(rules.max_steps + 1)]
    one_coil = torch.full((len(ahead), 1), examples.problem.measurements.shape[1] == 1)
    return found | {"gains": ahead[:, 1:] - ahead[:, :1], "one_coil": one_coil}


def joined(parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def taught(lessons: dict[str, Tensor]) -> Policy:
    """A student that starts as its teacher, but for the observations that the two do not share."""
    student = Policy.untrained(solver, rules, width=teacher.actor.width, stops=True, seen=teacher.seen)
    actor = student.actor
    actor.standardise.fit(lessons["observation"])
    actor.tuning[0].weight.data.zero_()
    shared = min(teacher.actor.observation_shape[0], actor.observation_shape[0] - 1)  # The last differs by kind.
    for name, values in teacher.actor.state_dict().items():
        if name.startswith("standardise") or name == "tuning.0.weight":
            actor.state_dict()[name][..., :shared] = values[..., :shared]
        elif name.startswith("tuning"):
            actor.state_dict()[name].copy_(values)

    costs = (
        rules.step_penalty * torch.where(lessons["one_coil"], ONE_COIL_COST, 1) * torch.arange(1, rules.max_steps + 1)
    )
    go_on_value = (lessons["gains"] - costs).amax(1).clamp(-0.3, 0.3)
    optimiser = torch.optim.AdamW(actor.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=len(go_on_value) // 12)
    for _ in range(schedule.total_steps):
        some = torch.randint(len(go_on_value), (256,))
        observation, value = lessons["observation"][some], go_on_value[some]
        observation = observation + 0.02 * torch.randn_like(observation)
        error = squash(lessons["default"][some], actor.offset(observation)) - lessons["action"][some]
        logit = actor.go_on_logit(observation)
        stop_loss = F.binary_cross_entropy_with_logits(logit, (value > 0).float(), value.abs())
        optimiser.zero_grad()
        (F.huber_loss(error, torch.zeros_like(error), delta=0.03) / 0.03 + stop_loss).backward()
        optimiser.step()
        schedule.step()
    return student


files = [arguments.folder / f"lessons{number}.pt" for number in range(arguments.rounds)]
arguments.folder.mkdir(parents=True, exist_ok=True)
data = None
for number, file in enumerate(files):
    if file.exists():
        continue
    paths = {"path": arguments.images, "val_path": arguments.validation_images}
    data = data or training_sets(DataSettings(**mix | paths | {"noise_error": 1, "transposed_share": 0}))[0]
    torch.manual_seed(number)
    rng = np.random.default_rng(number)
    student = taught(joined([torch.load(earlier) for earlier in files[:number]])) if number else None
    rounds = range(EPISODES_IN_A_ROUND // EPISODES_AT_ONCE)
    parts = (part for _ in rounds for part in data.draw_many(EPISODES_AT_ONCE, rng, torch.device("cpu")))
    torch.save(joined([play(part.batch, student) for part in parts]), file)
    print(f"Round {number + 1} of {len(files)} is played.", flush=True)
torch.manual_seed(0)
taught(joined([torch.load(file) for file in files])).save(arguments.folder / FILE_NAME)
