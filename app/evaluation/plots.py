"""Plots of scores and error rates. `scores` and `is_target` have shape (trials,)."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import logit, ndtri

from app.engine.arrays import BoolArray, FloatArray
from app.engine.scoring.decision import Thresholds
from app.evaluation.metrics import fit_isotonic_calibration
from app.training.error_rates import DetCurve

DET_TICK_PERCENTS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95])
FAR_LABEL = "False accept rate (%)"
PROBIT_EPSILON = 1e-7  # the probit of 0 and of 1 is infinite
HISTOGRAM_BIN_COUNT = 60


def create_figure(width_inches: float = 5.5, height_inches: float = 4.6) -> Figure:
    return Figure((width_inches, height_inches), dpi=100, layout="constrained")


def encode_png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", metadata={"Software": None})
    return buffer.getvalue()


def draw_det(
    axes: Axes, curves: Mapping[str, DetCurve], markers: Mapping[str, tuple[float, float]] | None = None
) -> None:
    """Draw on normal-deviate axes. `markers` maps a curve's label to a (FAR, FRR) point."""
    limits = _compute_probits(np.array([0.00005, 0.97]))
    for label, curve in curves.items():
        (line,) = axes.plot(_compute_probits(curve.far), _compute_probits(curve.frr), label=label)
        if markers and label in markers:
            point = _compute_probits(np.array(markers[label])).clip(*limits)
            axes.plot(*point, "o", color=line.get_color(), clip_on=False)
    axes.plot(limits, limits, ":", color="gray", linewidth=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_compute_probits(DET_TICK_PERCENTS / 100), [f"{percent:g}" for percent in DET_TICK_PERCENTS])
    axes.set(xlim=limits, ylim=limits, xlabel=FAR_LABEL, ylabel="False reject rate (%)")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right")


def draw_roc(axes: Axes, curve: DetCurve) -> None:
    axes.plot(100 * curve.far, 100 * (1 - curve.frr))
    axes.set(xlim=(-1, 101), ylim=(-1, 101), xlabel=FAR_LABEL, ylabel="True accept rate (%)")
    axes.grid(alpha=0.3)


def draw_distributions(axes: Axes, scores: FloatArray, is_target: BoolArray, thresholds: Thresholds) -> None:
    edges = np.histogram_bin_edges(scores, HISTOGRAM_BIN_COUNT)
    for label, mask in (("Target trials", is_target), ("Non-target trials", ~is_target)):
        axes.stairs(100 * np.histogram(scores[mask], edges)[0] / mask.sum(), edges, fill=True, alpha=0.55, label=label)
    axes.axvline(thresholds.accept, color="black", linewidth=1, label="Accept threshold")
    axes.axvline(thresholds.reject, color="black", linewidth=1, linestyle="--", label="Reject threshold")
    axes.set(xlabel="Score", ylabel="Fraction of the class (%)")
    axes.legend()


def draw_calibration(axes: Axes, scores: FloatArray, is_target: BoolArray, *, is_calibrated: bool) -> None:
    """Draw the empirical log-likelihood ratio of each score. It is finite only where the classes overlap."""
    values, posteriors = fit_isotonic_calibration(scores, is_target)
    is_finite = (posteriors > 0) & (posteriors < 1)
    axes.plot(values[is_finite], logit(posteriors[is_finite]), label="Empirical")
    if not is_finite.any():
        axes.text(0.5, 0.5, "Target and non-target scores do not overlap", ha="center", transform=axes.transAxes)
    elif is_calibrated:
        axes.plot(endpoints := values[is_finite][[0, -1]], endpoints, ":", color="gray", label="Perfectly calibrated")
        axes.legend()
    axes.set(xlabel="Score", ylabel="Empirical log-likelihood ratio")
    axes.grid(alpha=0.3)


def _compute_probits(rates: FloatArray) -> FloatArray:
    probits: FloatArray = ndtri(rates.clip(PROBIT_EPSILON, 1 - PROBIT_EPSILON))
    return probits
