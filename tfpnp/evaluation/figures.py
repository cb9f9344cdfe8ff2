"""Figures for the report and for TensorBoard."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy import ndimage

from tfpnp.evaluation.results import Picture, Results
from tfpnp.evaluation.scoring import Score
from tfpnp.solvers import Parameter

ERROR_RANGE = 0.1
ZOOMED_SHARE = 0.2  # Of the shorter side.
PANELS_ACROSS = 3
CASES_DRAWN = 40
SHOWN_RANGE = 5.0  # dB under the best method.
POLICY_COLOURS = ("#d62728", "#ff7f0e", "#c51b8a", "#8c2d04", "#e6ab02")
BASELINE_COLOURS = ("#7f7f7f", "#1f77b4", "#2ca02c", "#9467bd", "#17becf", "#8c8c22", "#08306b", "#00695c", "#90a4d4")


def colours_of(results: Results) -> dict[str, str]:
    """Warm ones for policies and cool ones for baselines, the same in every figure."""
    policies = [method.name for method in results.policies]
    baselines = [method.name for method in results.methods if method.name not in policies]
    return dict(zip(baselines, cycle(BASELINE_COLOURS))) | dict(zip(policies, cycle(POLICY_COLOURS)))


def comparison_figure(picture: Picture) -> Figure:
    """The truth and each method's image, above what was measured and each method's error.

    Insets enlarge the place where the last method's error is greatest.
    """
    truth = picture.truth
    if truth is None:
        return _images_figure(picture)
    images = [np.asarray(score.image) for score in picture.scores]
    height = float(np.clip(truth.shape[0] / truth.shape[1], 0.6, 1.6))
    figure = Figure((2.4 * (len(images) + 1) + 0.9, 4.8 * height + 0.7), layout="constrained")
    axes = figure.subplots(2, len(images) + 1)
    window = _worst_window(images[-1] - truth)
    titles = ["truth", *(f"{s.method}\n{s.psnr:.2f} dB, {s.denoiser_calls} calls" for s in picture.scores)]
    for axis, image, title in zip(axes[0], [truth, *images], titles, strict=True):
        _show_with_inset(axis, image, window, darkest=min(0, truth.min()))
        axis.set_title(title, fontsize=9, parse_math=False)
    axes[1, 0].imshow(picture.measured[1], cmap="gray", vmin=0, vmax=1)
    axes[1, 0].set_title(picture.measured[0], fontsize=9, parse_math=False)
    for axis, image in zip(axes[1, 1:], images, strict=True):
        errors = axis.imshow(np.abs(image - truth), cmap="magma", vmin=0, vmax=ERROR_RANGE)
    figure.colorbar(errors, ax=axes[1, -1], label="error / peak", shrink=0.9)
    for axis in axes.flat:
        axis.set_axis_off()
    return figure


def _images_figure(picture: Picture) -> Figure:
    """What was measured and each method's image, where there is no truth."""
    panels = [picture.measured, *((f"{s.method}\n{s.psnr:.2f} dB held out", s.image) for s in picture.scores)]
    figure = Figure((2.4 * len(panels), 3.1), layout="constrained")
    for axis, (title, image) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        axis.imshow(image, cmap="gray", vmin=0, vmax=1)
        axis.set_title(title, fontsize=9, parse_math=False)
        axis.set_axis_off()
    return figure


def convergence_figure(results: Results) -> Figure:
    """Mean PSNR against mean cost, as each method's step limit is raised. A stopped case stays as it is."""
    figure = Figure((11.5, 4.2), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    colours = {name: colour for name, colour in colours_of(results).items() if _iterates(results.scores[name])}
    finals = []
    for name, colour in colours.items():
        scores = results.scores[name]
        steps = np.arange(max(len(score.curve) for score in scores))
        reached = [(score, np.minimum(steps, len(score.curve) - 1)) for score in scores]
        psnr = np.mean([score.curve[at] for score, at in reached], 0)
        for axis, cost in zip(axes, ("calls_per_step", "iterations_per_step"), strict=True):
            spent = np.mean([getattr(score, cost) * at for score, at in reached], 0)
            axis.plot(spent, psnr, "o-", markevery=[-1], color=colour, linewidth=1.2)
            axis.grid(alpha=0.3)
        finals.append(psnr[-1])
    if finals:
        axes[0].set_ylim(min(min(finals) - 0.5, max(finals) - SHOWN_RANGE), max(finals) + 0.5)
    axes[0].set(xlabel="denoiser calls", ylabel=f"{results.measure} (dB)")
    axes[1].set(xlabel="iterations")
    _legend(figure, colours)
    return figure


def snr_figure(experiments: Sequence[Results]) -> Figure:
    """PSNR and SSIM against the measurements' SNR, of the methods that all these experiments have."""
    figure = Figure((11.5, 4), layout="constrained")
    snrs = [results.snr for results in experiments]
    shared = [m for m in experiments[0].methods if all(m.name in results.scores for results in experiments)]
    colours = colours_of(experiments[0])
    for axis, column in zip(figure.subplots(1, 2), ("psnr", "ssim"), strict=True):
        for method in shared:
            axis.plot(snrs, [results.mean(method, column) for results in experiments], "o-", color=colours[method.name])
        axis.set(xlabel="measurement SNR (dB)", ylabel=experiments[0].measure if column == "psnr" else "SSIM")
        axis.grid(alpha=0.3)
    _legend(figure, {method.name: colours[method.name] for method in shared})
    return figure


def schedule_figure(scores: Mapping[str, Sequence[Score]], colours: Mapping[str, str] | None = None) -> Figure:
    """Each parameter that is chosen against the iteration: a line for each case, with a dot where it stopped.

    The defaults of the last method that has the parameter are a band over the cases, dashed at their median.
    """
    colours = colours or dict(zip(scores, cycle(POLICY_COLOURS)))
    chosen = {name for group in scores.values() for score in group for name in score.parameters}
    owners = {p.name: (p, group) for group in scores.values() for p in group[0].defaults if p.name in chosen}
    across = min(max(len(owners), 1), PANELS_ACROSS)
    down = max(1, math.ceil(len(owners) / across))
    figure = Figure((3.3 * across + 1.8, 2.6 * down), layout="constrained")
    for position, (parameter, owner) in enumerate(owners.values(), 1):
        axis = figure.add_subplot(down, across, position)
        defaults = [score.defaults[parameter] for score in owner]
        axis.axhspan(min(defaults), max(defaults), color="black", alpha=0.1, linewidth=0)
        axis.axhline(float(np.median(defaults)), color="black", linestyle="--", linewidth=1, zorder=3)
        for method, group in scores.items():
            _draw_schedules(axis, parameter.name, group[:CASES_DRAWN], colours[method])
        _scale(axis, parameter)
    _legend(figure, {name: colours[name] for name in scores}, [Line2D([], [], color="k", ls="--", label="defaults")])
    return figure


def _iterates(scores: Sequence[Score]) -> bool:
    return any(score.iterations for score in scores)


def _draw_schedules(axis: Axes, name: str, scores: Sequence[Score], colour: str) -> None:
    for score in scores:
        if len(values := score.parameters.get(name, np.empty(0))):
            iterations = np.arange(1, len(values) + 1)
            axis.plot(iterations, values.mean(1), "o-", color=colour, alpha=0.45, lw=0.7, ms=2.5, markevery=[-1])


def _scale(axis: Axes, parameter: Parameter) -> None:
    axis.set(xlabel="iteration", title=parameter.name)
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    if parameter.low > 0:
        axis.set_yscale("log")
        low, high = axis.get_ylim()
        decades = LogLocator(subs=(1, 3) if high > 20 * low else (1, 2, 3, 5))
        axis.yaxis.set_major_locator(decades if high > 5 * low else MaxNLocator(5))
        axis.yaxis.set_major_formatter("{x:g}")
        axis.yaxis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, colours: Mapping[str, str], further: Iterable[Line2D] = ()) -> None:
    lines = [*(Line2D([], [], color=colour, marker="o", label=name) for name, colour in colours.items()), *further]
    if not lines:
        return
    legend = figure.legend(lines, [str(line.get_label()) for line in lines], loc="outside right upper", fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _worst_window(error: np.ndarray) -> tuple[int, int, int]:
    """The top, left and side of the square with the most squared error."""
    side = max(2, round(ZOOMED_SHARE * min(error.shape)))
    centre = np.unravel_index(ndimage.uniform_filter(error**2, side, mode="constant").argmax(), error.shape)
    top, left = (int(np.clip(at - side // 2, 0, size - side)) for at, size in zip(centre, error.shape, strict=True))
    return top, left, side


def _show_with_inset(axis: Axes, image: np.ndarray, window: tuple[int, int, int], darkest: float) -> None:
    """The inset lies in the corner farthest from the window."""
    top, left, side = window
    height, width = image.shape
    reach = 0.45 * min(height, width)
    inset_left = 0 if left + side / 2 > width / 2 else width - reach
    inset_top = 0 if top + side / 2 > height / 2 else height - reach
    axis.imshow(image, cmap="gray", vmin=darkest, vmax=1)
    bounds = (inset_left / width, 1 - (inset_top + reach) / height, reach / width, reach / height)
    inset = axis.inset_axes(bounds, xticks=[], yticks=[])
    inset.imshow(image[top : top + side, left : left + side], cmap="gray", vmin=darkest, vmax=1)
    inset.spines[:].set_color("gold")
    axis.add_patch(Rectangle((left - 0.5, top - 0.5), side, side, fill=False, color="gold", linewidth=0.8))
