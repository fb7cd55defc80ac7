"""The results of an evaluation: the content of report.json."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from app.engine.enrollment import MIN_SPEECH_SECONDS
from app.engine.model import Model
from app.engine.scoring.decision import Thresholds
from app.engine.scoring.rules import CalibratedRule, RuleName, VoteRule
from app.evaluation.breakdown import GroupResult, OutcomeRates, compute_group_results, compute_outcome_rates
from app.evaluation.metrics import compute_cllr, compute_min_cllr, compute_min_dcf
from app.evaluation.scoring import ScoredTrials
from app.evaluation.trials import TrialSet
from app.training.error_rates import compute_det_curve


@dataclass(frozen=True)
class EvaluationResults:
    """The field names are the released keys of report.json. Rates are fractions.

    All but `mean_eer` and `groups` pool the trials of all conditions.
    """

    corpus: str
    model: str
    model_id: str
    rule: RuleName
    claims: str  # a description of the trials
    speakers: int
    eer: float
    min_dcf: float
    cllr: float | None  # None unless the scores are log-likelihood ratios
    min_cllr: float
    false_accept_rate: float | None  # the target FAR of `thresholds`; None for the vote rule
    thresholds: Thresholds
    true_claims: OutcomeRates  # target trials
    false_claims: OutcomeRates  # non-target trials
    unscored: dict[str, int]  # trial counts, by cause
    warnings: list[str]
    skipped_clips: list[str]
    conditions: list[str]
    mean_eer: float  # over the conditions
    groups: list[GroupResult]


@dataclass(frozen=True)
class EvaluationSetup:
    corpus_name: str
    model_name: str
    model_id: str
    model: Model
    requested_far: float

    @property
    def target_far(self) -> float | None:
        """`requested_far`, raised to the lowest that the model supports. None for the vote rule."""
        if isinstance(rule := self.model.rule, VoteRule):
            return None
        return max(self.requested_far, float(rule.operating_points.false_accept_rates[0]))

    @property
    def thresholds(self) -> Thresholds:
        return self.model.get_thresholds(self.target_far or self.requested_far)


def compute_results(
    setup: EvaluationSetup, trials: TrialSet, scored: ScoredTrials, skipped_clips: list[str]
) -> EvaluationResults:
    curve, answered = compute_det_curve(scored.scores, scored.is_target), scored.select(scored.is_scored)
    target_rates, nontarget_rates = compute_outcome_rates(scored, setup.thresholds)
    groups = list(compute_group_results(trials, scored, setup.thresholds))
    conditions = list(dict.fromkeys(scored.conditions))
    warnings = [
        *list_speaker_overlap_warnings(setup.model, trials.speakers),
        *trials.warnings,
        *_generate_trial_warnings(len(trials.pairs) * len(conditions), scored),
    ]
    if setup.target_far and setup.target_far > setup.requested_far:
        warnings.append(
            f"The model's calibration can't support a false-accept rate of {setup.requested_far:g}, so the thresholds "
            f"are those of its lowest, {setup.target_far:g}."
        )
    return EvaluationResults(
        corpus=setup.corpus_name,
        model=setup.model_name,
        model_id=setup.model_id,
        rule=setup.model.rule.name,
        claims=trials.description,
        speakers=len(trials.speakers),
        eer=curve.eer,
        min_dcf=compute_min_dcf(curve),
        cllr=compute_cllr(answered.scores, answered.is_target)
        if isinstance(setup.model.rule, CalibratedRule)
        else None,
        min_cllr=compute_min_cllr(answered.scores, answered.is_target),
        false_accept_rate=setup.target_far,
        thresholds=setup.thresholds,
        true_claims=target_rates,
        false_claims=nontarget_rates,
        unscored=dict(Counter(filter(None, scored.errors)).most_common()),
        warnings=warnings,
        skipped_clips=skipped_clips,
        conditions=conditions,
        mean_eer=fmean(group.eer for group in groups if group.sex == "all"),
        groups=groups,
    )


def list_speaker_overlap_warnings(model: Model, speakers: set[str]) -> list[str]:
    """Warn if any of `speakers` is in the model's training or calibration set."""
    if not speakers:
        return ["The clips are not in speaker directories, so overlap with the model's training set can't be checked."]
    overlaps = {
        "trained": model.training_speakers.find_known(speakers),
        "calibrated": model.calibration_speakers.find_known(speakers),
    }
    return [
        f"{len(overlap)} of the {len(speakers)} speakers, such as {min(overlap)}, {verb} this model, judging by their "
        "names. Expect higher error rates for other speakers."
        for verb, overlap in overlaps.items()
        if overlap
    ]


def _generate_trial_warnings(trial_count: int, scored: ScoredTrials) -> Iterator[str]:
    if short_count := np.count_nonzero(scored.is_scored & (scored.enrollment_speech_seconds < MIN_SPEECH_SECONDS)):
        yield (
            f"{short_count} of the {scored.is_scored.sum()} scored trials have an enrollment with under "
            f"{MIN_SPEECH_SECONDS:g} s of speech. The service would require more, so the results include voiceprints "
            "that it never uses and that the thresholds were not calibrated for."
        )
    if excluded_count := trial_count - len(scored.scores):
        yield f"{excluded_count} of the {trial_count} trials are excluded, because a clip is missing or unreadable."
