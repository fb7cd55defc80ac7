"""The error rates of streaming verification. A stream ends at its first accept or reject, or after 25 s."""

import numpy as np

from app.engine import SAMPLE_RATE
from app.engine.frontend.waveform import Waveform
from app.engine.model import Model
from app.engine.probe import Probe
from app.engine.scoring.decision import Verdict
from app.engine.streaming import CHUNK_SECONDS, StreamBuffer, widen_thresholds
from app.engine.verification import verify_probe
from app.evaluation.conditions import Condition
from app.evaluation.scoring import group_trials_by_probe
from app.evaluation.trials import TrialSet
from benchmarks.trial_setup import TrialSetup, open_trial_setup, print_table

STREAM_SECONDS = 25
COLUMNS = (
    *("Targets + non-targets", "FAR %", "FRR %"),
    *("Targets with a reject %", "Non-targets with a reject %", "Median speech to accept"),
)


def list_decision_points(model: Model, samples: np.ndarray) -> list[Probe]:
    """Return the audio so far at each decision point, and at the end of the stream if decision points remain."""
    buffer, probes = StreamBuffer(model), []
    for chunk in np.array_split(samples, round(len(samples) / SAMPLE_RATE / CHUNK_SECONDS)):
        if buffer.append_chunk(chunk):
            probes.append(Probe(model, Waveform(buffer.samples)))
    return probes if buffer.is_finished else [*probes, Probe(model, Waveform(buffer.samples))]


def measure_condition(setup: TrialSetup, trials: TrialSet, condition: Condition) -> list[str]:
    voiceprints, thresholds = setup.load_voiceprints(trials, condition), widen_thresholds(setup.thresholds)
    trials_by_probe = group_trials_by_probe(trials)
    verdicts, seconds = np.full(len(trials.pairs), Verdict.UNDECIDED, object), np.zeros(len(trials.pairs))

    def run_stream(index: int) -> None:
        probes = list_decision_points(setup.model, setup.read_probe(trials, index, condition))
        for trial in trials_by_probe[index]:
            if voiceprint := voiceprints.get(trials.pairs[trial, 0]):
                decisions = (verify_probe(probe, voiceprint, thresholds) for probe in probes)
                if final := next((each for each in decisions if each.verdict is not Verdict.UNDECIDED), None):
                    verdicts[trial], seconds[trial] = final.verdict, final.speech_seconds

    setup.job.map(condition.name, run_stream, range(len(trials.probes)))
    is_target, accepted, rejected = trials.is_target, verdicts == Verdict.ACCEPT, verdicts == Verdict.REJECT
    rates = (f"{100 * flags.mean():.1f}" for flags in (~accepted[is_target], rejected[is_target], rejected[~is_target]))
    median_seconds = np.median(np.where(accepted, seconds, np.inf)[is_target])  # includes the unaccepted targets
    counts = f"{is_target.sum()} + {(~is_target).sum()}"
    return [counts, f"{100 * accepted[~is_target].mean():.2f}", *rates, f"{median_seconds:.1f} s"]


def main() -> None:
    with open_trial_setup(__doc__) as setup:
        trials = setup.build_trials(probe_seconds=STREAM_SECONDS)
        rows = {condition.name: measure_condition(setup, trials, condition) for condition in setup.conditions}
    print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
