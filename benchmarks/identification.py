"""The error rates of open-set identification, with each speaker enrolled from one recording.

A mated search has the probe's speaker in the gallery, enrolled from another recording; a non-mated search does not.
FNIR is the fraction of mated searches that do not identify that speaker, and FPIR of non-mated ones that identify any.
"""

import numpy as np

from app.engine import DEFAULT_FALSE_ACCEPT_RATE, identification
from app.engine.frontend.waveform import Waveform
from app.engine.identification import Candidate
from app.engine.probe import Probe
from app.engine.scoring.decision import Verdict
from app.engine.verification import verify_probe
from app.evaluation.conditions import Condition
from app.evaluation.trials import TrialSet
from benchmarks.trial_setup import TrialSetup, open_trial_setup, print_table

COLUMNS = ("Gallery size", "Mated + non-mated searches", "Rank-1 rate %", "FNIR %", "Misidentified %", "FPIR %")


def measure_condition(setup: TrialSetup, trials: TrialSet, condition: Condition) -> list[str]:
    model, voiceprints = setup.model, setup.load_voiceprints(trials, condition)
    first_enrollments = {excerpt.speaker: index for index, excerpt in reversed(list(enumerate(trials.enrollments)))}
    gallery = [index for index in first_enrollments.values() if index in voiceprints]
    speakers = np.array([trials.enrollments[index].speaker for index in gallery])
    search_vectors = np.array([identification.compute_search_vector(model, voiceprints[index]) for index in gallery])
    max_gallery_size = identification.get_max_gallery_size(model, DEFAULT_FALSE_ACCEPT_RATE)
    mated_probes = set(trials.pairs[trials.is_target & np.isin(trials.pairs[:, 0], gallery), 1])

    def search_gallery(probe: Probe, rows: np.ndarray) -> tuple[str | None, str | None]:
        """Return the top-ranked speaker, and the identified speaker."""
        if probe.quality_error:
            return None, None
        thresholds = identification.adjust_thresholds(setup.thresholds, len(rows))
        shortlist = identification.select_shortlist(probe, search_vectors, rows)
        decisions = {speakers[row]: verify_probe(probe, voiceprints[gallery[row]], thresholds) for row in shortlist}
        ranked = sorted((Candidate(name, each.score, each) for name, each in decisions.items()), key=lambda c: -c.score)
        verdict = identification.decide_identification(ranked, len(rows), max_gallery_size).verdict
        return ranked[0].speaker_id, ranked[0].speaker_id if verdict is Verdict.ACCEPT else None

    mated, false_positives = [], []

    def run_searches(index: int) -> None:
        probe, speaker = (
            Probe(model, Waveform(setup.read_probe(trials, index, condition))),
            trials.probes[index].speaker,
        )
        false_positives.append(search_gallery(probe, np.flatnonzero(speakers != speaker))[1] is not None)
        if index in mated_probes:
            top, identified = search_gallery(probe, np.arange(len(gallery)))
            mated.append((top == speaker, identified != speaker, identified not in (None, speaker)))

    setup.job.map(condition.name, run_searches, range(len(trials.probes)))
    rates = (f"{100 * rate:.1f}" for rate in (*np.mean(mated, axis=0), np.mean(false_positives)))
    return [str(len(gallery)), f"{len(mated)} + {len(false_positives)}", *rates]


def main() -> None:
    with open_trial_setup(__doc__) as setup:
        trials = setup.build_trials()
        rows = {condition.name: measure_condition(setup, trials, condition) for condition in setup.conditions}
    print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
