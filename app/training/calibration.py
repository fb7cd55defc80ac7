"""`voxseal calibrate`: fit a model's decision rule and thresholds on speakers outside its training set."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from app.datasets.augmentation import Augmenter
from app.engine import DEFAULT_FALSE_ACCEPT_RATE
from app.engine.model import Model, SpeakerDigests
from app.engine.scoring.calibration import Calibrator
from app.engine.scoring.fusion import NetworkReference
from app.engine.scoring.rules import CalibratedRule, MeanRule, Rule, RuleName, VoteRule
from app.errors import InvalidCorpusError
from app.training.calibrator import refit_scale_and_shift, train_calibrator
from app.training.conditions import AS_RECORDED, CONDITIONS, Condition
from app.training.error_rates import find_eer_threshold
from app.training.fusion import fit_fusion, refit_fusion
from app.training.jobs.context import JobContext
from app.training.operating_points import MIN_FALSE_ACCEPT_PAIRS, find_operating_points
from app.training.recordings import Recording
from app.training.simulation import simulate_trials
from app.training.trials import CalibrationTrials

MIN_MULTI_SESSION_SPEAKERS, MIN_ENROLLMENT_SECONDS = 8, 15

logger = logging.getLogger(__name__)


def calibrate_model(
    model: Model,
    recordings: Sequence[Recording],
    augmenter: Augmenter,
    scene_count: int,
    job: JobContext,
    network: NetworkReference | None = None,
) -> Model:
    """Refit `model`. `network`, which `model.attached_encoder` must run, becomes its second opinion."""
    require_multi_session_speakers(recordings)
    warn_if_far_is_unreliable([recordings], model.rule.name)
    speakers = {recording.speaker for recording in recordings}
    warn_of_training_speakers(model, speakers, "this model")
    conditions = select_conditions(model.rule.name)
    encoder = model.attached_encoder if network else model.get_encoder()
    trials = simulate_trials(model.scorer, recordings, augmenter, conditions, range(scene_count), job, encoder)
    _require_both_classes(trials)
    model = replace(model, calibration_speakers=SpeakerDigests.from_names(speakers))
    if network and isinstance(model.rule, CalibratedRule):
        rule, fusion = fit_fusion(model.rule, network, trials, job)
        return replace(model, rule=rule, fusion=fusion)
    if model.fusion and isinstance(model.rule, CalibratedRule):
        rule, fusion = refit_fusion(model.rule, model.fusion, trials, job)
        return replace(model, rule=rule, fusion=fusion)
    calibrator = model.rule.calibrator if isinstance(model.rule, CalibratedRule) else None
    return replace(model, rule=fit_rule(model.rule.name, trials, job, calibrator=calibrator))


def select_conditions(rule_name: RuleName) -> Sequence[Condition]:
    """The vote rule has no target FAR, so it needs no degraded conditions."""
    return [AS_RECORDED] if rule_name == "vote" else CONDITIONS


def fit_rule(
    rule_name: RuleName,
    trials: CalibrationTrials,
    job: JobContext,
    *,
    frame_threshold: float | None = None,
    calibrator: Calibrator | None = None,
) -> Rule:
    """Fit a decision rule. A given `frame_threshold` is kept; a given `calibrator` gets a new scale and shift."""
    clean, rng = trials.is_as_recorded, job.make_rng("rule")
    _require_both_classes(trials)
    if frame_threshold is None:
        # The sum of the frame votes is positive if and only if the median LLR reaches the threshold.
        frame_threshold = find_eer_threshold(trials.median_llrs[clean], trials.is_target[clean])
    match rule_name:
        case "vote":
            return VoteRule(frame_threshold)
        case "mean":
            return MeanRule(frame_threshold, find_operating_points(trials.mean_llrs, trials, rng))
        case "calibrated":
            calibrator = refit_scale_and_shift(calibrator, trials) if calibrator else train_calibrator(trials, job)
            scores = calibrator.compute_llrs(trials.raw_scores, trials.side_info)
            return CalibratedRule(frame_threshold, find_operating_points(scores, trials, rng), calibrator)


def warn_of_training_speakers(model: Model, calibration_speakers: set[str], model_description: str) -> None:
    if overlap := model.training_speakers.find_known(calibration_speakers):
        logger.warning(
            "%d of the %d speakers, such as %s, trained %s. Their scores are biased, so the thresholds may "
            "not keep their error rates for other speakers. Calibrate on speakers outside the training set.",
            *(len(overlap), len(calibration_speakers), min(overlap), model_description),
        )


def warn_if_far_is_unreliable(folds: Sequence[Sequence[Recording]], rule_name: RuleName) -> None:
    """Warn of missing sex labels, and of too few speaker pairs for the default FAR. Trials stay within a fold."""
    group_sizes = Counter(
        (index, corpus, sex)
        for index, fold in enumerate(folds)
        for corpus, sex, _ in {(recording.corpus, recording.sex, recording.speaker) for recording in fold}
    )
    if unlabeled_count := sum(size for (_, _, sex), size in group_sizes.items() if not sex):
        logger.warning(
            "The sex of %d speakers is unknown, so non-target trials include cross-sex pairs, and the false-accept "
            "rate for same-sex impostors will be about twice the target. Give it in speakers.tsv.",
            unlabeled_count,
        )
    pair_count = sum(math.comb(size, 2) for size in group_sizes.values())
    required_count = round(MIN_FALSE_ACCEPT_PAIRS / DEFAULT_FALSE_ACCEPT_RATE)
    if rule_name != "vote" and pair_count < required_count:
        logger.warning(
            "Only %d pairs of speakers are available, and the default false-accept rate of %g needs %d. "
            "Add speakers with two recordings, or serve this model at a higher rate.",
            *(pair_count, DEFAULT_FALSE_ACCEPT_RATE, required_count),
        )


def require_multi_session_speakers(recordings: Sequence[Recording]) -> None:
    """Raise InvalidCorpusError if too few speakers can form target trials."""
    session_counts = Counter(recording.speaker for recording in recordings)
    enrollable = {recording.speaker for recording in recordings if recording.seconds >= MIN_ENROLLMENT_SECONDS}
    if (count := sum(session_counts[speaker] > 1 for speaker in enrollable)) < MIN_MULTI_SESSION_SPEAKERS:
        raise InvalidCorpusError(
            f"Calibration needs at least {MIN_MULTI_SESSION_SPEAKERS} speakers with two recordings each, one of them "
            f"{MIN_ENROLLMENT_SECONDS} s or longer. There are {count}."
        )


def _require_both_classes(trials: CalibrationTrials) -> None:
    if len(set(trials.is_target[trials.is_as_recorded])) < 2:
        raise InvalidCorpusError(
            "Calibration needs both target and non-target trials, and the scenes lack one class. Use more scenes, "
            "or more speakers with two recordings of clear speech."
        )
