"""Ma and Li's comparison of voiceprints trained by EM and by MAP adaptation, scored by the mean frame LLR.

Nothing is trained or tuned on the corpus: its speakers only supply trials, against the UBM of an existing model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from app.datasets.delimited_text import write_rows
from app.engine import SAMPLE_RATE
from app.engine.gmm.em import EmTraining
from app.engine.gmm.map_adaptation import MapAdaptation
from app.engine.model import Model
from app.engine.probe import Probe
from app.engine.scoring.decision import Stage
from app.engine.scoring.voiceprint import Voiceprint
from app.engine.trial import TrialScore
from app.evaluation.corpus_trials import SamplingConfig, build_trials
from app.evaluation.plots import create_figure, draw_det, encode_png
from app.evaluation.results import list_speaker_overlap_warnings
from app.evaluation.scoring import score_trials
from app.evaluation.trials import Excerpt
from app.training.error_rates import DetCurve, compute_det_curve
from app.training.jobs.context import JobContext

ENROLLMENT_SECONDS, PROBE_SECONDS = (60, 30, 10), 15
METHODS: dict[str, EmTraining | MapAdaptation] = {"em": EmTraining(), "map": MapAdaptation()}
SAMPLING = SamplingConfig(max(ENROLLMENT_SECONDS), PROBE_SECONDS, max_nontarget_trials=20_000, exact_lengths=True)


@dataclass(frozen=True, eq=False)
class AdaptationResults:
    speaker_count: int
    target_count: int
    nontarget_count: int
    curves: dict[tuple[int, str], DetCurve]  # by enrollment seconds and method name
    warnings: list[str]


def run_experiment(model: Model, corpora: Sequence[Path], job: JobContext) -> AdaptationResults:
    trials = build_trials(corpora, SAMPLING, job)
    curves: dict[tuple[int, str], DetCurve] = {}
    for seconds, method in product(ENROLLMENT_SECONDS, METHODS):
        scorer = replace(model.scorer, background_method="pooled", voiceprint_method=METHODS[method])
        enrollments = [_truncate_excerpt(enrollment, seconds) for enrollment in trials.enrollments]
        truncated = replace(trials, enrollments=enrollments, allow_short_enrollments=True)
        scored = score_trials(replace(model, scorer=scorer, fusion=None), truncated, _compute_mean_llr, job)
        curves[seconds, method] = compute_det_curve(scored.scores, scored.is_target)
    counts = len(trials.speakers), int(trials.is_target.sum()), int((~trials.is_target).sum())
    return AdaptationResults(*counts, curves, list_speaker_overlap_warnings(model, trials.speakers))


def write_report(results: AdaptationResults, output_directory: Path) -> str:
    """Write results.csv and det.png, and return a summary for the terminal."""
    percents = {key: 100 * curve.eer for key, curve in results.curves.items()}
    rows = (("adaptation", method, seconds, round(percent, 3)) for (seconds, method), percent in percents.items())
    write_rows(output_directory / "results.csv", ("experiment", "method", "enrollment_seconds", "eer_percent"), rows)

    figure = create_figure(12, 4.2)
    counts = f"{results.target_count} target and {results.nontarget_count} non-target trials"
    lines = [f"{results.speaker_count} speakers, {counts}."]
    for axes, seconds in zip(figure.subplots(1, len(ENROLLMENT_SECONDS)), ENROLLMENT_SECONDS, strict=True):
        keys = [(seconds, method) for method in METHODS]
        curves = {f"{key[1].upper()}: EER {percents[key]:.1f}%": results.curves[key] for key in keys}
        draw_det(axes, curves)
        axes.set_title(title := f"{seconds} s enrollments, {PROBE_SECONDS} s probes")
        lines.append(f"{title}. {', '.join(curves)}")
    (output_directory / "det.png").write_bytes(encode_png(figure))
    return "\n".join(lines)


def _compute_mean_llr(probe: Probe, voiceprint: Voiceprint) -> TrialScore:
    frame_llrs = probe.model.scorer.compute_evidence(voiceprint, probe.analysis).frame_llrs
    mean_llr = round(float(frame_llrs.mean()), 3)
    return TrialScore(mean_llr, Stage.GMM, mean_llr, frame_llrs)


def _truncate_excerpt(excerpt: Excerpt, seconds: int) -> Excerpt:
    return replace(excerpt, read_samples=lambda: excerpt.read_samples()[: seconds * SAMPLE_RATE])
