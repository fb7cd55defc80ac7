"""Kaldi's binaries in batch mode, chained as in its speaker recognition recipes.

The pipeline is 20 MFCCs with deltas and delta-deltas, sliding CMN, an energy VAD and the frame likelihoods of two GMMs,
passed through binary archives in the page cache. Dithering is off, which is faster. Process startup and GMM loading are
excluded, and all trials use one speaker GMM. There is no quality check, compensation or calibration.
"""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.baselines.gmm_ubm import SINGLE_THREAD_ENVIRONMENT
from benchmarks.speed.timing import measure_seconds

INSTALL_INSTRUCTIONS = "`micromamba create -p DIR -c conda-forge 'kaldi=*=cpu*'`, then pass `--kaldi DIR/bin`"
BATCH_SIZE = 100  # the difference in probe count between the two timed runs
SCORING = (
    "gmm-global-get-frame-likes ubm ark:voiced ark:background",
    "gmm-global-get-frame-likes speaker ark:voiced ark:claimed",
)
# Gaussian selection, as in the recipes: only the UBM's top components for each frame are scored.
SELECTIVE_SCORING = (
    "gmm-gselect --n=20 ubm ark:voiced ark:best",
    *(command.replace(" ", " --gselect=ark:best ", 1) for command in SCORING),
)


def find_binaries(directory: Path | None) -> Path | None:
    program = shutil.which("gmm-global-get-frame-likes", path=directory)
    return Path(program).absolute().parent if program else None


class Kaldi:
    def __init__(self, binary_directory: Path, directory: Path, component_count: int, wavs: Sequence[bytes]) -> None:
        self._binary_directory, self._directory = binary_directory, directory
        directory.mkdir()
        for index, wav in enumerate(wavs):
            (directory / f"{index}.wav").write_bytes(wav)
        for batch, line_count in ("small", 1), ("large", 1 + BATCH_SIZE):
            (directory / batch).write_text(
                "".join(f"{index:05} {index % len(wavs)}.wav\n" for index in range(line_count))
            )
        self._run_commands(
            *_build_frontend_commands("large", 10),
            f"gmm-global-init-from-feats --num-gauss={component_count} --num-gauss-init={component_count} "
            "--num-iters=2 --num-threads=1 --remove-low-count-gaussians=false ark:voiced ubm",
            "gmm-global-acc-stats --update-flags=m ubm ark:voiced statistics",
            "gmm-global-est --update-flags=m --remove-low-count-gaussians=false ubm statistics speaker",
        )

    def measure_probe_latency(self, frame_shift_ms: int, scoring: Sequence[str]) -> float:
        small, large = (
            measure_seconds(self._run_commands, *_build_frontend_commands(batch, frame_shift_ms), *scoring)
            for batch in ("small", "large")
        )
        return (large - small) / BATCH_SIZE

    def _run_commands(self, *commands: str) -> None:
        for name, *arguments in map(str.split, commands):
            command = [self._binary_directory / name, *arguments]
            process = subprocess.run(
                command, cwd=self._directory, env=os.environ | SINGLE_THREAD_ENVIRONMENT, capture_output=True
            )
            if process.returncode:
                raise RuntimeError(process.stderr.decode())


def _build_frontend_commands(batch: str, frame_shift_ms: int) -> list[str]:
    return [
        f"compute-mfcc-feats --num-ceps=20 --dither=0 --frame-shift={frame_shift_ms} scp:{batch} ark:cepstra",
        "compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 ark:cepstra ark:speech",
        "add-deltas ark:cepstra ark:deltas",
        "apply-cmvn-sliding --center=true --cmn-window=300 ark:deltas ark:centered",
        "select-voiced-frames ark:centered ark,s,cs:speech ark:voiced",
    ]
