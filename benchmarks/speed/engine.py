"""In-process verification latency for a 5 s WAV on one core."""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed.baselines import kaldi, resemblyzer
from benchmarks.speed.context import BASELINE_COMPONENT_COUNT, BenchmarkContext, Trial
from benchmarks.speed.speech import PROBE_COUNT
from benchmarks.speed.timing import (
    Measurement,
    format_counts,
    format_ms,
    format_ratio,
    limit_cpu_affinity,
    measure_interleaved,
    measure_seconds,
    print_table,
)


def run_benchmark(context: BenchmarkContext) -> None:
    trials = [
        context.create_trial(speaker, probe_index)
        for speaker in range(len(context.voices))
        for probe_index in range(PROBE_COUNT)
    ]
    wavs, baseline, missing = [trial.wav for trial in trials], context.baseline, {}

    def create_measurement(verify: Callable[[Trial], object]) -> Measurement:
        return lambda _: measure_seconds(lambda: list(map(verify, trials))) / len(trials)

    systems = {
        "voxseal": create_measurement(context.verify_trial),
        "librosa and scikit-learn": create_measurement(lambda trial: baseline.verify_probe(trial.speaker, trial.wav)),
    }
    with limit_cpu_affinity(1), ExitStack() as stack:
        if binary_directory := kaldi.find_binaries(context.kaldi):
            batch = kaldi.Kaldi(binary_directory, context.directory / "kaldi", BASELINE_COMPONENT_COUNT, wavs)
            systems["Kaldi"] = lambda _: batch.measure_probe_latency(10, kaldi.SCORING)
            systems["Kaldi, with Gaussian selection"] = lambda _: batch.measure_probe_latency(
                10, kaldi.SELECTIVE_SCORING
            )
            systems["Kaldi, 16 ms frame shift"] = lambda _: batch.measure_probe_latency(16, kaldi.SCORING)
        else:
            missing["Kaldi"] = kaldi.INSTALL_INSTRUCTIONS
        if context.resemblyzer and resemblyzer.is_installed(context.resemblyzer):
            # It is slow, and its latency barely depends on the audio, so use one probe per voice.
            embed = stack.enter_context(
                resemblyzer.start_worker(context.resemblyzer, context.directory / "wavs", wavs[::PROBE_COUNT])
            )
            systems["Resemblyzer"] = lambda _: embed()
        else:
            missing["Resemblyzer"] = resemblyzer.INSTALL_INSTRUCTIONS
        durations = measure_interleaved(systems, round_count := context.select_size(7, 1))
        blas_share = _measure_blas_share(context.directory / "profile", lambda: systems["voxseal"](0))
    print_table(
        f"A 5 s WAV to a verdict on one core: {len(trials)} probes of {len(context.voices)} voices, median of "
        f"{round_count} rounds. The GMM baselines have {BASELINE_COMPONENT_COUNT} components and a 10 ms frame shift.",
        ["System", "Per probe", "voxseal's speedup"],
        [
            [name, format_ms(duration), format_ratio(duration / durations["voxseal"])]
            for name, duration in durations.items()
        ],
    )
    reasons = Counter(
        f"{decision.reason} ({decision.stage or 'not scored'})" for decision in map(context.verify_trial, trials)
    )
    print(f"\nvoxseal's results: {format_counts(reasons)}.\nTime in BLAS: {blas_share}.")
    for name, instructions in missing.items():
        print(f"{name} was skipped. To install it: {instructions}.")


def _measure_blas_share(profile: Path, function: Callable[[], object]) -> str:
    """Profile `function` with perf, and return the fraction of time spent in the BLAS library."""
    if not shutil.which("perf"):
        return "not measured; install `perf` (Debian: linux-perf)"
    record = ["perf", "record", "--no-buildid", "-e", "cpu-clock", "-p", str(os.getpid()), "-o", profile, "sleep", "2"]
    with subprocess.Popen(record, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as recorder:
        while recorder.poll() is None:
            function()
    if recorder.returncode:
        return "not measured; `perf record` failed, perhaps because of kernel.perf_event_paranoid"
    report = subprocess.run(["perf", "report", "--stdio", "--sort=dso", "-i", profile], capture_output=True, text=True)
    shares = re.findall(r"([\d.]+)%.*(?:blas|mkl)", report.stdout)
    return f"{sum(map(float, shares)):.0f}% of voxseal's time"
