"""Figures of run diagnoses, by method."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from tfpnp.diagnostics.run import RunDiagnosis

LABELS = [
    "approximation",
    *(f"level {level} {way}" for level in (4, 3, 2, 1) for way in ("columns", "rows", "diagonal")),
]


def residual_figure(runs: Mapping[str, RunDiagnosis]) -> Figure:
    figure = Figure((8, 3.2), layout="constrained")
    axis = figure.subplots()
    for name, run in _labelled(runs):
        axis.semilogy(np.arange(len(run.fixed_point_residual)) + 1, run.fixed_point_residual + 1e-9, ".-", label=name)
    axis.set(xlabel="step", ylabel="relative change of the image")
    figure.legend(loc="outside right upper", fontsize=9)
    return figure


def subband_figure(runs: Mapping[str, RunDiagnosis]) -> Figure:
    """The deviation of the denoiser's input error in each subband: true (solid) and as told (dashed)."""
    figure = Figure((12, 6.5), layout="constrained")
    for band, label in enumerate(LABELS):
        axis = figure.add_subplot(3, 5, band + 1)
        for number, (name, run) in enumerate(_labelled(runs)):
            steps = np.arange(len(run.true)) + 1
            axis.semilogy(steps, run.true[:, band], color=f"C{number}", label=f"{name}, true")
            axis.semilogy(steps, run.predicted[:, band], "--", color=f"C{number}", label=f"{name}, told")
        axis.set_title(label, fontsize=9)
        axis.tick_params(which="both", labelsize=7)
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.supxlabel("step", fontsize=9)
    figure.legend(
        *axis.get_legend_handles_labels(), loc="lower right", bbox_to_anchor=(0.97, 0.08), fontsize=9, ncols=2
    )
    return figure


def qq_figure(runs: Mapping[str, RunDiagnosis], step: int = 10, bands: tuple[int, ...] = (4, 7, 10, 12)) -> Figure:
    """Quantiles of the denoiser's input error, scaled to unit deviation, against a normal's. One column a method."""
    figure = Figure((2.8 * len(runs) + 0.4, 1.9 * len(bands) + 0.6), layout="constrained")
    axes = figure.subplots(len(bands), len(runs), sharex=True, sharey=True, squeeze=False)
    for column, (name, run) in enumerate(_labelled(runs)):
        reached = min(step, len(run.errors))
        axes[0, column].set_title(f"{name}, step {reached}", fontsize=9)
        for row, band in enumerate(bands):
            errors = np.sort(run.errors[reached - 1][band])
            normal = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
            axes[row, column].plot(normal, errors / (errors.std() or 1), ".", markersize=2, color=f"C{column}")
            axes[row, column].axline((0, 0), slope=1, color="black", linewidth=0.6)
            axes[row, 0].set_ylabel(LABELS[band], fontsize=9)
    figure.supxlabel("normal quantile", fontsize=9)
    return figure


def _labelled(runs: Mapping[str, RunDiagnosis]) -> list[tuple[str, RunDiagnosis]]:
    """Matplotlib would read a name with dollar signs as a formula."""
    return [(name.replace("$", r"\$"), run) for name, run in runs.items()]
