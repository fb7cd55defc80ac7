"""The output of an evaluation: scores.csv, report.json, report.html and a summary for the terminal."""

import base64
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes

from app.datasets.delimited_text import write_rows
from app.evaluation import plots
from app.evaluation.breakdown import OUTCOMES, GroupResult, classify_score
from app.evaluation.metrics import TARGET_PRIOR
from app.evaluation.results import EvaluationResults
from app.evaluation.scoring import ScoredTrials
from app.evaluation.trials import TrialSet
from app.training.error_rates import compute_det_curve

SCORE_COLUMNS = (
    *("enrollment", "probe", "label", "score", "outcome", "cause", "enrollment_speech_seconds", "stage"),
    *("condition", "sex"),
)
GROUP_COLUMNS = ("Condition", "Sex", "Targets", "Non-targets", "EER %", "FAR %", "FRR %")
TEMPLATES = Environment(
    loader=PackageLoader("app.evaluation"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def write_report(results: EvaluationResults, trials: TrialSet, scored: ScoredTrials, output_directory: Path) -> None:
    def make_row(index: int) -> tuple[str | float | None, ...]:
        enrollment, probe = trials.enrollments[scored.pairs[index, 0]], trials.probes[scored.pairs[index, 1]]
        score, error = scored.scores[index], scored.errors[index]
        return (
            *(enrollment.name, probe.name, "target" if scored.is_target[index] else "nontarget"),
            *(None if error else score, classify_score(score, results.thresholds), error),
            *(scored.enrollment_speech_seconds[index], scored.stages[index], scored.conditions[index], enrollment.sex),
        )

    write_rows(output_directory / "scores.csv", SCORE_COLUMNS, map(make_row, range(len(scored.scores))))
    (output_directory / "report.json").write_text(
        json.dumps(asdict(results), indent=2, allow_nan=False) + "\n", "utf-8"
    )
    (output_directory / "report.html").write_text(_render_html(results, scored), "utf-8", "backslashreplace")


def format_summary(results: EvaluationResults) -> list[str]:
    lines = [", ".join(f"{name} {value}" for name, value, _ in _list_metrics(results)), _describe_thresholds(results)]
    for label, outcomes in (("target", results.true_claims), ("non-target", results.false_claims)):
        rates = ", ".join(f"{name} {rate:.2%}" for name, rate in outcomes.rates.items())
        network = f"; the network decided {outcomes.second_opinions:.0%}" if outcomes.second_opinions else ""
        lines.append(f"{outcomes.count} {label} trials: {rates}{network}")
    if len(results.conditions) > 1:
        lines.append(f"These figures pool {len(results.conditions)} conditions. Mean EER {results.mean_eer:.2%}.")
    return lines


def format_group(group: GroupResult) -> list[str]:
    """Return the cells of GROUP_COLUMNS. Each rate is followed by its confidence interval."""
    cells = [group.condition, group.sex, str(group.target_trials.count), str(group.nontarget_trials.count)]
    for name, rate, digits in (("eer", group.eer, 1), ("far", group.far, 2), ("frr", group.frr, 1)):
        interval = " to ".join(f"{100 * bound:.{digits}f}" for bound in group.intervals.get(name, ()))
        cells.append(f"{100 * rate:.{digits}f}" + (f" ({interval})" if interval else ""))
    return cells


def draw_condition_det(axes: Axes, groups: list[GroupResult], scored: ScoredTrials) -> None:
    """Draw each condition's DET curve, with a marker at the accept threshold."""
    curves, markers = {}, {}
    for group in groups:
        if group.sex == "all":
            label, subset = (
                f"{group.condition}: EER {group.eer:.2%}",
                scored.select(scored.conditions == group.condition),
            )
            curves[label], markers[label] = compute_det_curve(subset.scores, subset.is_target), (group.far, group.frr)
    plots.draw_det(axes, curves, markers)


def _render_html(results: EvaluationResults, scored: ScoredTrials) -> str:
    return TEMPLATES.get_template("report.html.jinja").render(
        results=results,
        outcomes=OUTCOMES,
        threshold_description=_describe_thresholds(results),
        metrics=_list_metrics(results),
        group_columns=GROUP_COLUMNS,
        group_rows=map(format_group, results.groups),
        figures=_render_figures(results, scored),
    )


def _list_metrics(results: EvaluationResults) -> list[tuple[str, str, str]]:
    """Return the name, formatted value and definition of each threshold-independent metric."""
    cllr = "n/a" if results.cllr is None else f"{results.cllr:.3f}"
    return [
        ("EER", f"{results.eer:.2%}", "Equal error rate: the rate at the threshold where FAR equals FRR."),
        ("minDCF", f"{results.min_dcf:.3f}", f"Minimum detection cost at a target prior of {TARGET_PRIOR:g}, up to 1."),
        ("Cllr", cllr, "Log-likelihood-ratio cost, in bits. Only for the calibrated rule."),
        ("min-Cllr", f"{results.min_cllr:.3f}", "Cllr after optimal calibration on these trials."),
    ]


def _describe_thresholds(results: EvaluationResults) -> str:
    far, thresholds = results.false_accept_rate, results.thresholds
    basis = (
        f"for a target false-accept rate of {far:g}" if far else "by the vote, which has no target false-accept rate"
    )
    return f"Accept from {thresholds.accept:g} and reject below {thresholds.reject:g}, {basis}."


def _render_figures(results: EvaluationResults, scored: ScoredTrials) -> dict[str, str]:
    """Map captions to base64-encoded PNG images."""
    curve = compute_det_curve(scored.scores, scored.is_target)
    scores, is_target = scored.scores[scored.is_scored], scored.is_target[scored.is_scored]
    draw_functions: dict[str, Callable[[Axes], None]] = {
        "DET curves, on normal-deviate axes. A dot marks the model's accept threshold.": (
            lambda axes: draw_condition_det(axes, results.groups, scored)
        ),
        "ROC curve.": lambda axes: plots.draw_roc(axes, curve),
        "Score distributions.": lambda axes: plots.draw_distributions(axes, scores, is_target, results.thresholds),
        "Calibration: the empirical log-likelihood ratio of each score, by isotonic regression.": (
            lambda axes: plots.draw_calibration(axes, scores, is_target, is_calibrated=results.cllr is not None)
        ),
    }
    images = {}
    for caption, draw in draw_functions.items():
        draw((figure := plots.create_figure()).subplots())
        images[caption] = base64.b64encode(plots.encode_png(figure)).decode()
    return images
