"""Error rates beyond one `voxseal evaluate` run: by audio length, and with device effects that all speakers share."""

from functools import partial

import numpy as np
import soxr
from scipy import signal

from app.datasets.effects import change_speed, transcode
from app.engine import SAMPLE_RATE
from app.engine.trial import compute_score
from app.evaluation.breakdown import GroupResult, compute_group_results
from app.evaluation.conditions import Condition
from app.evaluation.report import GROUP_COLUMNS, format_group
from app.evaluation.scoring import score_trials
from app.evaluation.trials import TrialSet
from benchmarks.trial_setup import TrialSetup, open_trial_setup, print_table

# (enrollment seconds, probe seconds)
LENGTHS = {"2 s probe": (30, 2), "3 s": (30, 3), "20 s": (30, 20), "18 s enrollment": (18, 5), "90 s": (90, 5)}
DEVICE_EFFECTS = {
    "11 kHz sampling": lambda samples: soxr.resample(soxr.resample(samples, SAMPLE_RATE, 11_025), 11_025, SAMPLE_RATE),
    "low-bitrate MP3": lambda samples: transcode(
        samples, SAMPLE_RATE, "MP3", "MPEG_LAYER_III", compression_level=0.9, bitrate_mode="CONSTANT"
    ),
    "500 Hz high-pass": partial(signal.sosfilt, signal.butter(8, 500, "highpass", fs=SAMPLE_RATE, output="sos")),
    "one strong reflection": lambda samples: (samples + 0.9 * np.roll(samples, 40)) / 2,
    "30% higher pitch": partial(change_speed, factor=1.3),
}


def make_device_condition(name: str) -> Condition:
    def apply_effect(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return DEVICE_EFFECTS[name](samples).astype(np.float32)

    return Condition(name, apply_effect, apply_effect)


def evaluate_conditions(setup: TrialSetup, trials: TrialSet, conditions: list[Condition]) -> dict[str, GroupResult]:
    score_function = partial(compute_score, thresholds=setup.thresholds)
    scored = score_trials(setup.model, trials, score_function, setup.job, conditions)
    groups = compute_group_results(trials, scored, setup.thresholds)
    return {group.condition: group for group in groups if group.sex == "all"}


def main() -> None:
    with open_trial_setup(__doc__) as setup:
        by_length = [
            evaluate_conditions(setup, setup.build_trials(*pair), setup.conditions) for pair in LENGTHS.values()
        ]
        by_device = evaluate_conditions(setup, setup.build_trials(), list(map(make_device_condition, DEVICE_EFFECTS)))
    print("FAR / FRR, in percent:")
    rows = {
        name: [f"{100 * groups[name].far:.2f} / {100 * groups[name].frr:.0f}" for groups in by_length]
        for name in by_length[0]
    }
    print_table(list(LENGTHS), rows)
    print_table(GROUP_COLUMNS[2:], {name: format_group(group)[2:] for name, group in by_device.items()})


if __name__ == "__main__":
    main()
