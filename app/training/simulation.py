"""Simulation of calibration trials.

A scene is a group of speakers of one sex and corpus in one condition, with every probe scored against every
enrollment. The probe of a target trial always comes from another recording than the enrollment.
"""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.random import Generator

from app.datasets.augmentation import Augmenter, Channel, ChannelDistribution
from app.engine import enrollment
from app.engine.arrays import FloatArray, normalize_length
from app.engine.frontend.pipeline import Utterance
from app.engine.neural.embedding import (
    ENROLLMENT_CHUNKING,
    PROBE_CHUNKING,
    Chunking,
    EmbeddingFunction,
    compute_speech_embedding,
    create_empty_embedding,
)
from app.engine.probe import find_probe_error
from app.engine.scoring.scorer import Scorer
from app.errors import InvalidCorpusError
from app.training.conditions import Condition
from app.training.jobs.context import JobContext
from app.training.recordings import Recording
from app.training.trials import CalibrationTrials

# With a shared channel, more scenes reduce the variance more than more speakers per scene do.
SPEAKERS_PER_SCENE, SPEAKERS_PER_SHARED_SCENE = 10, 6
PROBES_PER_SPEAKER = 4
ENROLLMENT_SECONDS = (14, 20, 20, 30, 30, 30, 30, 45, 45, 90, 180)  # sampled uniformly
PROBE_SECONDS = (1.5, 2, 3, 3, 3, 4, 5, 5, 5, 5, 7, 10, 20, 35)

type SpeakerRecordings = list[Recording]


def simulate_trials(
    scorer: Scorer,
    recordings: Sequence[Recording],
    augmenter: Augmenter,
    conditions: Sequence[Condition],
    scene_indices: range,
    job: JobContext,
    embed: EmbeddingFunction | None = None,
) -> CalibrationTrials:
    """Simulate and checkpoint each scene. `scorer` must not have been trained on the speakers of `recordings`."""
    groups = _group_speakers(recordings)
    group_seconds = np.array([sum(recording.seconds for speaker in group for recording in speaker) for group in groups])

    def compute_scene(index: int) -> bytes:
        rng, condition = job.make_rng("scene", index), conditions[index % len(conditions)]
        group = groups[rng.choice(len(groups), p=group_seconds / group_seconds.sum())]
        speaker_count = SPEAKERS_PER_SHARED_SCENE if condition.is_shared_channel else SPEAKERS_PER_SCENE
        speakers = [group[i] for i in rng.permutation(len(group))[:speaker_count]]
        rows = _simulate_scene(scorer, speakers, condition, augmenter, rng, embed)
        np.savez(buffer := io.BytesIO(), *(np.array(column).T for column in zip(*rows, strict=True)))
        return buffer.getvalue()

    def load_scene(index: int) -> CalibrationTrials | None:
        with np.load(job.cache_file(f"scene-{index}", partial(compute_scene, index))) as columns:
            return CalibrationTrials(*columns.values()) if columns else None

    scenes = [trials for trials in job.map("Simulating trials", load_scene, scene_indices if groups else []) if trials]
    if not scenes:
        raise InvalidCorpusError(
            "No trials could be simulated. Calibration needs speakers of the same sex, with recordings of "
            f"{enrollment.MIN_SPEECH_SECONDS:g} s of clear speech or more."
        )
    return CalibrationTrials.concatenate(scenes)


def _group_speakers(recordings: Sequence[Recording]) -> list[list[SpeakerRecordings]]:
    """Group speakers by corpus and sex. Drops groups of one speaker, which have no non-target trials."""
    groups: dict[tuple[str, str], dict[str, SpeakerRecordings]] = {}
    for recording in recordings:
        groups.setdefault((recording.corpus, recording.sex), {}).setdefault(recording.speaker, []).append(recording)
    return [list(group.values()) for group in groups.values() if len(group) > 1]


def _simulate_scene(
    scorer: Scorer,
    speakers: Sequence[SpeakerRecordings],
    condition: Condition,
    augmenter: Augmenter,
    rng: Generator,
    embed: EmbeddingFunction | None,
) -> list[tuple[object, ...]]:
    """Return one tuple of `CalibrationTrials` fields per trial. Skips audio that the service would refuse."""
    front_end = scorer.front_end
    shared = augmenter.sample_channel(rng, condition.probe) if condition.is_shared_channel and condition.probe else None

    def sample_audio(
        recording: Recording, seconds: Sequence[float], channels: ChannelDistribution | None
    ) -> FloatArray:
        channel = shared or (augmenter.sample_channel(rng, channels) if channels else Channel())
        return channel.apply(recording.read_random_crop(rng, rng.choice(seconds)), rng)

    def compute_embedding(samples: FloatArray, utterance: Utterance, chunking: Chunking) -> FloatArray:
        embedding = (
            compute_speech_embedding(embed, samples, utterance, front_end.spectrum_config, chunking)
            if embed
            else create_empty_embedding()
        )
        return normalize_length(embedding).astype(np.float16)

    voiceprints, probes = [], []
    for recordings in speakers:
        enrolled, probed = (recordings[index] for index in np.resize(rng.permutation(len(recordings)), 2))
        if enrolled.seconds < min(ENROLLMENT_SECONDS):
            enrolled, probed = probed, enrolled
        samples = sample_audio(enrolled, ENROLLMENT_SECONDS, condition.enrollment)
        utterance = front_end.extract_features(samples)
        has_enough_speech = utterance.speech_seconds >= enrollment.MIN_SPEECH_SECONDS
        if has_enough_speech and not enrollment.find_enrollment_error(utterance, front_end.enrollment_limits):
            voiceprint = scorer.estimate_voiceprint(scorer.accumulate_statistics(utterance), utterance.acoustics)
            voiceprints.append((enrolled, voiceprint, compute_embedding(samples, utterance, ENROLLMENT_CHUNKING)))
        for _ in range(PROBES_PER_SPEAKER):
            samples = sample_audio(probed, PROBE_SECONDS, condition.probe)
            utterance = front_end.extract_features(samples, front_end.probe_limits.max_speech_seconds)
            if not find_probe_error(utterance, front_end.probe_limits):
                probes.append(
                    (probed, scorer.analyze_probe(utterance), compute_embedding(samples, utterance, PROBE_CHUNKING))
                )

    rows: list[tuple[object, ...]] = []
    for probed, probe, probe_embedding in probes:
        for enrolled, voiceprint, enrollment_embedding in voiceprints:
            if enrolled is not probed:
                evidence = scorer.compute_evidence(voiceprint, probe)
                labels = (condition.name, enrolled.corpus, enrolled.speaker, probed.speaker)
                embeddings = np.column_stack([enrollment_embedding, probe_embedding])
                rows.append((*labels, evidence.raw_scores, evidence.side_info, embeddings))
    return rows
