"""Passes over the test cases, which are made afresh each time, since a set of raw scans may not fit in memory."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from tfpnp import batches, ranks, storage
from tfpnp.data.dataset import Case, Dataset
from tfpnp.diagnostics import diagnose_denoiser, diagnose_run
from tfpnp.evaluation.gains import featured, notable_cases
from tfpnp.evaluation.results import Picture, Results, Slice
from tfpnp.evaluation.scoring import Method, Score, scaled_truth, score_cases
from tfpnp.evaluation.settings import Evaluation

CASES_IN_MEMORY = 16
DIAGNOSED_NOISE = 0.05
PICTURED_METHODS = 5


@dataclass(frozen=True)
class Tester:
    """Fills one experiment's results. Under torchrun every rank makes each call, and runs its share of the cases."""

    results: Results
    data: Dataset
    settings: Evaluation
    device: torch.device
    folder: Path

    def score(self, methods: Sequence[Method]) -> None:
        """Add these methods and their scores."""
        count, cases = self._cases()
        own: list[tuple[Slice, list[Score]]] = []
        label = f"Evaluating {self.results.name}".strip()
        with tqdm(desc=label, total=count, unit="slice", mininterval=1, disable=not ranks.is_first()) as bar:
            while chunk := list(islice(cases, CASES_IN_MEMORY)):
                by_method = [score_cases(method, chunk, self.device) for method in methods]
                for case, *scores in zip(chunk, *by_method, strict=True):
                    if self.settings.save_arrays:
                        self._save_arrays(case, scores)
                    own.append((Slice.of(case), [replace(score, image=None) for score in scores]))
                bar.update(len(chunk))
        entries = sorted((entry for part in ranks.gather(own) for entry in part), key=lambda entry: entry[0].number)
        self.results.slices = [one for one, _ in entries]
        for i, method in enumerate(methods):
            self.results.scores[method.name] = [scores[i] for _, scores in entries]
        self.results.methods += methods
        self.results.methods.sort(key=lambda method: method.configuration is not None)

    def add_pictures(self) -> None:
        """Run the notable cases again for their images. Of a volume, the slice with most signal is shown."""
        results = self.results
        scores = results.scores[results.leader.name]
        cases = results.cases()
        roles = {}
        for position, role in notable_cases(results).items():
            one = results.slices[max(cases[position], key=lambda i: scores[i].errors.energy)]
            roles[one.number, one.item] = role
        shown = featured(results)
        if results.methods[0] not in shown:
            shown.insert(0, results.methods[0])

        own = []
        for case in self._cases()[1]:
            if (case.number, case.item.name) in roles:
                images = [score_cases(method, [case], self.device)[0] for method in shown[:PICTURED_METHODS]]
                own.append(Picture.of(case, images, roles[case.number, case.item.name]))
        order = list(roles.values())
        results.pictures = sorted((p for part in ranks.gather(own) for p in part), key=lambda p: order.index(p.role))

    def diagnose(self) -> None:
        """Check the leader's denoiser and each run on the first case. One rank is enough for this."""
        results = self.results
        case = next(self._cases()[1])
        example = batches.to_device(case.example, self.device)
        image = example.problem.zero_filled if example.exact is None else example.exact
        noise = torch.randn(image.shape[2:], dtype=image.dtype, generator=torch.Generator().manual_seed(0))
        noisy = image[0, 0] + DIAGNOSED_NOISE * 2**0.5 * noise.to(self.device)
        results.denoiser = diagnose_denoiser(results.leader.solver.denoiser, noisy, DIAGNOSED_NOISE)
        if example.exact is None:
            results.notes.append("Runs are diagnosed only for simulated problems whose operator is known.")
            return
        for method in results.methods:
            if method.solver.iterations and not method.sees_truth:
                results.runs[method.name] = diagnose_run(method.solver, example.problem, image, method.controller(case))

    def _cases(self) -> tuple[int, Iterator[Case]]:
        return self.data.test_cases(self.settings.cases, self.settings.seed)

    def _save_arrays(self, case: Case, scores: Sequence[Score]) -> None:
        folder = self.folder / "arrays" / _file_name(self.results.name)
        images = {score.method: score.image for score in scores}
        if self.results.has_reference:
            images["truth"] = scaled_truth(case.example)[0]
        for name, image in images.items():
            with storage.atomic(folder / _file_name(name) / f"{case.number}_{_file_name(case.item.name)}.npy") as path:
                np.save(path, np.asarray(image))


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.=@+-]+", "_", text).strip("_")
