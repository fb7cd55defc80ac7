"""Resemblyzer, run in a separate interpreter so that PyTorch is not a dependency.

It reads the WAV, runs its preprocessing and encoder, and computes the cosine similarity with a precomputed embedding.
The subprocess times itself, so startup and IPC are excluded. There is no quality check or calibration.
"""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.speed.baselines.gmm_ubm import SINGLE_THREAD_ENVIRONMENT

INSTALL_INSTRUCTIONS = (
    "in a new virtual environment, `pip install torch librosa webrtcvad-wheels` and "
    "`pip install --no-deps resemblyzer`, then pass `--resemblyzer VENV/bin/python`"
)
WORKER_SCRIPT = """
import io, pathlib, sys, time
import soundfile, torch
from resemblyzer import VoiceEncoder, preprocess_wav

torch.set_num_threads(1)
encoder = VoiceEncoder("cpu", verbose=False)
wavs = [path.read_bytes() for path in pathlib.Path(sys.argv[1]).iterdir()]

def embed(wav):
    return encoder.embed_utterance(preprocess_wav(soundfile.read(io.BytesIO(wav), dtype="float32")[0]))

with torch.inference_mode():
    enrolled = embed(wavs[0])
    for _ in sys.stdin:
        start_time = time.perf_counter()
        verdicts = [embed(wav) @ enrolled > 0.75 for wav in wavs]
        print((time.perf_counter() - start_time) / len(wavs), flush=True)
"""


@contextmanager
def start_worker(python: str, directory: Path, wavs: Sequence[bytes]) -> Iterator[Callable[[], float]]:
    """Yield a function that verifies all `wavs`, and returns the mean seconds per probe."""
    directory.mkdir()
    for index, wav in enumerate(wavs):
        (directory / f"{index}.wav").write_bytes(wav)
    command, pipe = [python, "-I", "-W", "ignore", "-c", WORKER_SCRIPT, str(directory)], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, bufsize=0, env=os.environ | SINGLE_THREAD_ENVIRONMENT
    ) as process:

        def measure_probe_latency() -> float:
            assert process.stdin and process.stdout
            process.stdin.write(b"\n")
            return float(process.stdout.readline())

        yield measure_probe_latency


def is_installed(python: str) -> bool:
    check = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('resemblyzer'))"
    return bool(shutil.which(python)) and subprocess.run([python, "-I", "-c", check]).returncode == 0
