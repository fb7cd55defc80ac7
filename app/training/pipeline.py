"""`voxseal train`: train the VAD, the encoder, the UBMs, the compensation, the decision rule and the fusion."""

from collections.abc import Collection, Sequence

from app.datasets.augmentation import Augmenter
from app.engine.formats.v1.frontend import NetworkV1
from app.engine.formats.v2.model import ScorerV2
from app.engine.frontend.pipeline import FrontEnd
from app.engine.frontend.vad import Vad
from app.engine.model import Model, SpeakerDigests
from app.engine.scoring.rules import CalibratedRule, VoteRule
from app.engine.scoring.scorer import Scorer
from app.errors import InvalidCorpusError
from app.training.calibration import (
    fit_rule,
    require_multi_session_speakers,
    select_conditions,
    warn_if_far_is_unreliable,
)
from app.training.compensation import train_compensation
from app.training.encoder_source import list_inherited_speakers, prepare_encoder
from app.training.folds import split_speakers
from app.training.fusion import fit_fusion
from app.training.jobs.context import JobContext
from app.training.recipe import CompensationSection, Recipe
from app.training.recordings import Recording
from app.training.segments import Segment, extract_segments
from app.training.simulation import simulate_trials
from app.training.trials import CalibrationTrials
from app.training.ubm import list_submodel_labels, train_ubms
from app.training.vad import train_vad

MIN_CORPUS_SECONDS = 240
MIN_SEGMENTS = 15  # per scorer; with their channel variants, they span the minimum rank of the compensation


def train_model(
    recordings: Sequence[Recording],
    augmenter: Augmenter,
    recipe: Recipe,
    job: JobContext,
    calibration_speakers: Collection[str] = (),
) -> Model:
    """Train a calibrated model.

    Scores of training speakers, rooms and noises are optimistically biased, so the rule is fitted by
    cross-validation: each fold's scorer is evaluated on held-out speakers in held-out rooms and noises.
    The encoder is trained once, without the speakers of any fold. Given `calibration_speakers` make up the folds.
    """
    fixed_rule = (
        VoteRule(recipe.frame_threshold) if recipe.rule == "vote" and recipe.frame_threshold is not None else None
    )
    held_out_speakers = split_speakers(
        recordings, calibration_speakers, trains_encoder=bool(recipe.encoder and recipe.encoder.steps)
    )
    held_out = [[recording for recording in recordings if recording.speaker in names] for names in held_out_speakers]
    inherited_speakers = list_inherited_speakers(recipe, set().union(*held_out_speakers))
    if not fixed_rule:
        require_multi_session_speakers([recording for fold in held_out for recording in fold])
        warn_if_far_is_unreliable(held_out, recipe.rule)
    if (seconds := sum(recording.seconds for recording in recordings)) < MIN_CORPUS_SECONDS:
        raise InvalidCorpusError(
            f"Training needs at least {MIN_CORPUS_SECONDS} s of recordings. There are {seconds:.0f} s."
        )
    labels = list_submodel_labels(recordings, recipe)
    vad_network = job.cache_object("vad", NetworkV1, lambda: train_vad(recordings, augmenter, recipe, job))
    subbands = tuple(section.to_runtime() for section in recipe.streams)
    front_end = FrontEnd(recipe.window.to_runtime(), subbands, Vad(vad_network))
    held_out_augmenter, training_augmenter = augmenter.split_in_half()
    segments = extract_segments(recordings, front_end, training_augmenter, recipe, job)
    encoder_recordings = [each for each in recordings if not any(each.speaker in names for names in held_out_speakers)]
    encoder = prepare_encoder(encoder_recordings, augmenter, recipe, job)
    all_speakers = SpeakerDigests.from_names(recording.speaker for recording in recordings)

    def load_or_train_scorer(name: str, subset: Sequence[Segment]) -> Scorer:
        return job.cache_object(name, ScorerV2, lambda: train_scorer(front_end, subset, labels, recipe, job))

    if fixed_rule:
        return Model(load_or_train_scorer("scorer", segments), fixed_rule, all_speakers, SpeakerDigests(()))
    trials, conditions = [], select_conditions(recipe.rule)
    for fold in range(len(held_out)):
        fold_segments = [segment for segment in segments if segment.recording.speaker not in held_out_speakers[fold]]
        fold_scorer = load_or_train_scorer(f"fold-{fold}-scorer", fold_segments)
        scene_indices = range(fold, recipe.scenes, len(held_out))
        trials.append(
            simulate_trials(fold_scorer, held_out[fold], held_out_augmenter, conditions, scene_indices, job, encoder)
        )
    # More segments than a fold has would change the compensation's strength, and so the scale of the scores.
    scorer = load_or_train_scorer("scorer", segments[: len(fold_segments)])
    all_trials = CalibrationTrials.concatenate(trials)
    rule, fusion = fit_rule(recipe.rule, all_trials, job, frame_threshold=recipe.frame_threshold), None
    if encoder and isinstance(rule, CalibratedRule):
        rule, fusion = fit_fusion(rule, encoder, all_trials, job)
    return Model(scorer, rule, all_speakers | inherited_speakers, all_speakers, fusion)


def train_scorer(
    front_end: FrontEnd, segments: Sequence[Segment], submodel_labels: list[str], recipe: Recipe, job: JobContext
) -> Scorer:
    if len(segments) < MIN_SEGMENTS:
        raise InvalidCorpusError(
            f"Training needs at least {MIN_SEGMENTS} segments with clear speech. There are {len(segments)}. "
            "Add recordings, or raise vad_steps."
        )
    ubms = train_ubms(segments, submodel_labels, recipe, job)
    if isinstance(config := recipe.voiceprints, CompensationSection):
        compensation = train_compensation(ubms, front_end.subband_weights, segments, config, job)
        return Scorer(front_end, ubms, recipe.background, compensation)
    return Scorer(front_end, ubms, recipe.background, config.to_runtime())
