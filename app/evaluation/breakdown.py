"""Error rates by condition and by sex, with bootstrap confidence intervals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.scoring.decision import Stage, Thresholds, Verdict
from app.engine.verification import decide_verdict
from app.evaluation.scoring import UNSCORED, ScoredTrials
from app.evaluation.trials import TrialSet
from app.training.error_rates import compute_det_curve

OUTCOMES = (*map(str, Verdict), "unscored")
SEX_NAMES = {"f": "female", "m": "male"}
BOOTSTRAP_ROUNDS, INTERVAL_QUANTILES = 300, (0.025, 0.975)


@dataclass(frozen=True)
class OutcomeRates:
    """Of the target or the non-target trials."""

    count: int
    rates: dict[str, float]  # the fraction with each of OUTCOMES
    second_opinions: float  # the fraction that the network decided


@dataclass(frozen=True)
class GroupResult:
    """An item of `groups` in report.json. Rates are fractions."""

    condition: str
    sex: str  # of the enrolled speaker: all, female or male
    eer: float
    far: float  # non-target trials that are accepted
    frr: float  # target trials that are not accepted: rejected, undecided or unscored
    intervals: dict[str, list[float]]  # the 95% bounds of eer, far and frr; empty if the speakers are unknown
    target_trials: OutcomeRates
    nontarget_trials: OutcomeRates


def compute_group_results(trials: TrialSet, scored: ScoredTrials, thresholds: Thresholds) -> Iterator[GroupResult]:
    """Yield each condition for all speakers, then for each sex. Skips groups that lack a class of trials."""
    sexes = np.array([SEX_NAMES.get(excerpt.sex, "") for excerpt in trials.enrollments])[scored.pairs[:, 0]]
    masks = {"all": np.ones(len(sexes), bool)} | {sex: sexes == sex for sex in SEX_NAMES.values()}
    for condition in dict.fromkeys(scored.conditions):
        for sex, mask in masks.items():
            group = scored.select(mask & (scored.conditions == condition))
            if group.is_target.any() and not group.is_target.all():
                eer, far, frr = _compute_error_rates(group, thresholds, np.ones(len(group.scores)))
                intervals = _bootstrap_intervals(trials, group, thresholds)
                yield GroupResult(condition, sex, eer, far, frr, intervals, *compute_outcome_rates(group, thresholds))


def compute_outcome_rates(scored: ScoredTrials, thresholds: Thresholds) -> tuple[OutcomeRates, OutcomeRates]:
    """Return the rates of the target trials, and of the non-target trials."""
    outcomes = np.array([classify_score(score, thresholds) for score in scored.scores.tolist()])
    target, nontarget = (
        OutcomeRates(
            int(mask.sum()),
            {name: float(np.mean(outcomes[mask] == name)) for name in OUTCOMES},
            float(np.mean(scored.stages[mask] == Stage.NETWORK)),
        )
        for mask in (scored.is_target, ~scored.is_target)
    )
    return target, nontarget


def classify_score(score: float, thresholds: Thresholds) -> str:
    """Return one of OUTCOMES."""
    return "unscored" if score == UNSCORED else decide_verdict(score, thresholds)[0].value


def _compute_error_rates(scored: ScoredTrials, thresholds: Thresholds, weights: FloatArray) -> list[float]:
    """Return the EER, and the FAR and FRR at the accept threshold, with (trials,) `weights`."""
    curve = compute_det_curve(scored.scores, scored.is_target, weights)
    index = np.searchsorted(curve.thresholds, thresholds.accept)
    return [curve.eer, float(curve.far[index]), float(curve.frr[index])]


def _bootstrap_intervals(trials: TrialSet, scored: ScoredTrials, thresholds: Thresholds) -> dict[str, list[float]]:
    """Resample speakers, not trials, since the errors of one speaker are correlated."""
    sides = zip((trials.enrollments, trials.probes), scored.pairs.T, strict=True)
    names = [np.array([excerpt.speaker for excerpt in excerpts])[indices] for excerpts, indices in sides]
    speakers, (enrolled, probed) = np.unique(names, return_inverse=True)
    if "" in speakers:
        return {}
    probabilities, samples = np.full(len(speakers), 1 / len(speakers)), []
    for counts in np.random.default_rng(0).multinomial(len(speakers), probabilities, BOOTSTRAP_ROUNDS):
        weights = counts[enrolled] * np.where(enrolled == probed, 1.0, counts[probed])
        if weights[scored.is_target].any() and weights[~scored.is_target].any():
            samples.append(_compute_error_rates(scored, thresholds, weights))
    return dict(zip(("eer", "far", "frr"), np.quantile(samples, INTERVAL_QUANTILES, axis=0).T.tolist(), strict=True))
