"""Paired differences between methods, and the baseline that each policy has to beat."""

import math
from dataclasses import dataclass

import numpy as np

from tfpnp.evaluation.metrics import mean_with_interval
from tfpnp.evaluation.results import Results, Row
from tfpnp.evaluation.scoring import Method


@dataclass(frozen=True)
class Gain:
    """Of one method over a baseline, case by case."""

    baseline: Method
    ahead: list[Row]
    behind: list[Row]

    def values(self, column: str = "psnr") -> np.ndarray:
        return np.array([getattr(a, column) - getattr(b, column) for a, b in zip(self.ahead, self.behind, strict=True)])

    def interval(self, column: str = "psnr") -> tuple[float, float | None]:
        """The mean, and the half-width of its 95 % interval if there are several subjects."""
        return mean_with_interval(self.values(column).tolist(), [row.subject for row in self.ahead])


def gain_over(results: Results, method: Method, baseline: Method, iterations: float = math.inf) -> Gain:
    """With the baseline cut short at a number of iterations, if one is given."""
    return Gain(baseline, results.rows(method), results.rows(baseline, iterations))


def strongest(results: Results, method: Method, *, equal_calls: bool = False) -> Gain | None:
    """The gain over the baseline with the best mean PSNR, among those with the same denoiser that see no truth.

    It is picked on the test cases, which can only favour the baseline.
    """
    gains = [
        gain_over(results, method, other, iteration_limit(results, method, other) if equal_calls else math.inf)
        for other in results.methods
        if other is not method and other.configuration is None and other.setup == method.setup and not other.sees_truth
    ]
    return min(gains, key=lambda gain: gain.values().mean(), default=None)


def iteration_limit(results: Results, method: Method, baseline: Method) -> float:
    """The baseline's iterations that cost as many denoiser calls as the method's mean iterations, rounded up.

    Where the method calls no denoiser, iterations themselves are the cost.
    """
    iterations = math.ceil(results.mean(method, "iterations"))
    if not method.solver.denoiser_calls:
        return iterations
    if not baseline.solver.denoiser_calls:
        return math.inf
    return iterations * method.solver.denoiser_calls // baseline.solver.denoiser_calls


def featured(results: Results) -> list[Method]:
    """The policies, or else the leader, after their strongest baselines: what figures with little room show."""
    leaders = results.policies or [results.leader]
    rivals = {gain.baseline.name for leader in leaders if (gain := strongest(results, leader))}
    return [method for method in results.methods if method.name in rivals] + leaders


def notable_cases(results: Results) -> dict[int, str]:
    """By position, the two cases where the leader gains least and the median one; with no baseline, by its PSNR."""
    gain = strongest(results, results.leader)
    order = np.argsort(gain.values() if gain else [row.psnr for row in results.rows(results.leader)]).tolist()
    worst = dict(zip(order, ("worst", "second worst"), strict=False))
    typical = order[len(order) // 2]
    return {**worst, typical: "typical"}
