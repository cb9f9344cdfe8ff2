"""Figures for the report and for TensorBoard."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from tfpnp.data.dataset import Case
from tfpnp.evaluation.results import Results
from tfpnp.evaluation.scoring import Score

ERROR_RANGE = 0.1
PANELS_ACROSS = 3


def comparison_figure(case: Case, scores: Sequence[Score]) -> Figure:
    """The truth and each method's image, above the mask and each method's error."""
    truth = (case.example.truth[0] / case.example.peak).cpu().numpy()
    height = float(np.clip(truth.shape[0] / truth.shape[1], 0.6, 1.6))
    figure = Figure((2.0 * (len(scores) + 1) + 0.8, 4.0 * height + 0.7), layout="constrained")
    axes = figure.subplots(2, len(scores) + 1)
    caption, measured = case.modality.picture(case.example)
    for axis, picture, title in ((axes[0, 0], truth, "truth"), (axes[1, 0], measured.cpu().numpy(), caption)):
        axis.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axis.set_title(title, fontsize=9)
    for column, score in enumerate(scores, 1):
        assert score.image is not None
        axes[0, column].imshow(score.image, cmap="gray", vmin=0, vmax=1)
        title = f"{score.method}\n{score.psnr:.2f} dB, {score.denoiser_calls} calls"
        axes[0, column].set_title(title, fontsize=9, parse_math=False)
        errors = axes[1, column].imshow(np.abs(score.image - truth), cmap="magma", vmin=0, vmax=ERROR_RANGE)
    figure.colorbar(errors, ax=axes[1, -1], label="error / peak", shrink=0.9)
    for axis in axes.flat:
        axis.set_axis_off()
    return figure


def convergence_figure(scores: Mapping[str, Sequence[Score]]) -> Figure:
    """Mean PSNR against mean cost, as each method's step limit is raised. A stopped case stays as it is."""
    figure = Figure((11.5, 4), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    finals = []
    for (name, of_method), colour in zip(scores.items(), _colours(scores), strict=True):
        steps = np.arange(max(len(score.curve) for score in of_method))
        reached = [(score, np.minimum(steps, len(score.curve) - 1)) for score in of_method]
        psnr = np.mean([score.curve[at] for score, at in reached], 0)
        for axis, cost in zip(axes, ("calls_per_step", "iterations_per_step"), strict=True):
            spent = np.mean([getattr(score, cost) * at for score, at in reached], 0)
            axis.plot(spent, psnr, "o-", markevery=[-1], color=colour, label=name)
            axis.grid(alpha=0.3)
        finals.append(psnr[-1])
    axes[0].set(xlabel="denoiser calls", ylabel="PSNR (dB)", ylim=(min(finals) - 1, None))
    axes[1].set(xlabel="iterations")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper", fontsize=9)
    return figure


def snr_figure(experiments: Sequence[Results]) -> Figure:
    """PSNR and SSIM against the measurements' SNR, for experiments that differ in nothing else."""
    figure = Figure((11.5, 4), layout="constrained")
    snrs, colours = [results.snr for results in experiments], _colours(experiments[0].scores)
    for axis, column in zip(figure.subplots(1, 2), ("psnr", "ssim"), strict=True):
        for number, (method, colour) in enumerate(zip(experiments[0].methods, colours, strict=True)):
            means = [results.mean(results.methods[number], column) for results in experiments]
            axis.plot(snrs, means, "o-", color=colour, label=method.name)
        axis.set(xlabel="measurement SNR (dB)", ylabel=column.upper())
        axis.grid(alpha=0.3)
    figure.legend(*axis.get_legend_handles_labels(), loc="outside right upper", fontsize=9)
    return figure


def schedule_figure(scores: Mapping[str, Sequence[Score]]) -> Figure:
    """Each parameter against the iteration, one line for each case, with a dot where it stopped."""
    names = list(dict.fromkeys(name for group in scores.values() for score in group for name in score.parameters))
    across = min(max(len(names), 1), PANELS_ACROSS)
    down = max(1, -(-len(names) // across))
    figure = Figure((3.4 * across + 1.8, 2.6 * down), layout="constrained")
    handles = {}
    for position, name in enumerate(names, 1):
        axis, lowest, highest = figure.add_subplot(down, across, position), np.inf, 0.0
        for (method, group), colour in zip(scores.items(), _colours(scores), strict=True):
            for values in (score.parameters[name] for score in group[:40] if len(score.parameters.get(name, ()))):
                mean = values.mean(1)
                style = {"color": colour, "alpha": 0.5, "linewidth": 0.8, "markersize": 3, "markevery": [-1]}
                (handles[method],) = axis.plot(np.arange(1, len(mean) + 1), mean, "o-", **style)  # type: ignore[arg-type]
                lowest, highest = min(lowest, mean.min()), max(highest, mean.max())
        axis.set(xlabel="iteration", title=name, yscale="log" if highest > 10 * lowest > 0 else "linear")
        if axis.get_yscale() == "log":
            axis.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.yaxis.set_major_formatter("{x:g}")
            axis.yaxis.set_minor_formatter(NullFormatter())
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    if handles:
        figure.legend(handles.values(), handles.keys(), loc="outside right upper", fontsize=9)
    return figure


def _colours(methods: Mapping[str, object]) -> list[tuple[float, float, float, float]]:
    """Red is kept for the learned policy."""
    others = [0, 1, 2, 4, 5, 6, 7, 8, 9]
    return [colormaps["tab10"](3 if name == "learned" else others[i % 9]) for i, name in enumerate(methods)]
