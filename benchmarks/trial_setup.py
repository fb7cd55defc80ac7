"""The command line, trials and voiceprints that the accuracy benchmarks share with `voxseal evaluate`."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from app import resources
from app.engine import DEFAULT_FALSE_ACCEPT_RATE
from app.engine.arrays import FloatArray
from app.engine.formats.model_file import load_model
from app.engine.formats.speaker_data import load_voiceprint
from app.engine.model import Model
from app.engine.scoring.decision import Thresholds
from app.engine.scoring.voiceprint import Voiceprint
from app.evaluation.condition_names import CHANNELS_BY_CONDITION
from app.evaluation.conditions import CLEAN, ChannelConfig, Condition, build_conditions
from app.evaluation.corpus_trials import SamplingConfig, build_trials
from app.evaluation.scoring import enroll_excerpts
from app.evaluation.trials import TrialSet
from app.network_loader import attach_network
from app.training.jobs.context import JobContext, open_job_context


@dataclass(frozen=True)
class TrialSetup:
    corpora: list[Path]
    model: Model
    conditions: list[Condition]
    job: JobContext

    @property
    def thresholds(self) -> Thresholds:
        return self.model.get_thresholds(DEFAULT_FALSE_ACCEPT_RATE)

    def build_trials(self, enrollment_seconds: float = 30, probe_seconds: float = 5) -> TrialSet:
        return build_trials(
            self.corpora, SamplingConfig(enrollment_seconds, probe_seconds, exact_lengths=True), self.job
        )

    def load_voiceprints(self, trials: TrialSet, condition: Condition) -> dict[int, Voiceprint]:
        """Map enrollment indices to voiceprints. Omits enrollments that the service would refuse."""
        results = enroll_excerpts(self.model, trials, condition.enrollment_channel, self.job)
        files = {index: result.voiceprint_file for index, result in enumerate(results)}
        return {index: load_voiceprint(file.read_bytes()) for index, file in files.items() if file}

    def read_probe(self, trials: TrialSet, index: int, condition: Condition) -> FloatArray:
        return condition.probe_channel(trials.probes[index].read_samples(), self.job.make_rng("probe", index))


@contextmanager
def open_trial_setup(description: str | None, *, with_conditions: bool = True) -> Iterator[TrialSetup]:
    """Parse the command line. Without `with_conditions`, there is only the clean condition."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpora", metavar="CORPUS", type=Path, nargs="+", help="such as LibriSpeech/test-clean")
    parser.add_argument("--model", default="default")
    if with_conditions:
        parser.add_argument("--noises", type=Path, required=True, help="a directory of noise recordings")
        parser.add_argument("--rooms", type=Path, required=True, help="a directory of room impulse responses")
    options = parser.parse_args()
    model, conditions = attach_network(load_model(resources.read_model(options.model))), [CLEAN]
    if with_conditions:
        conditions = build_conditions(CHANNELS_BY_CONDITION, ChannelConfig(options.noises, options.rooms))
    with open_job_context(seed=0) as job:
        job.progress.stop()  # a live display would redirect the printed tables to stderr
        yield TrialSetup(options.corpora, model, conditions, job)


def print_table(columns: Sequence[str], rows: Mapping[str, Sequence[str]]) -> None:
    print("\n| |", " | ".join(columns), "|\n|" + "---|" * (1 + len(columns)))
    for name, cells in rows.items():
        print("|", " | ".join([name, *cells]), "|")
