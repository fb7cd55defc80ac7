"""A standard GMM-UBM system in librosa and scikit-learn, with a minimal FastAPI service.

It uses 20 MFCCs with deltas and delta-deltas at a 10 ms frame shift, an energy VAD and two GMMs. It is optimized:
float32 throughout, a precomputed filterbank, and one spectrum for both MFCCs and VAD. There is no quality check,
compensation or calibration. The service keeps its GMMs in memory, and has no authentication, lockout, replay check,
database or access log.
"""

import copy
import io
import os
import pickle
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import librosa
import numpy as np
import soundfile
from fastapi import FastAPI, Request
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from benchmarks.servers import Server

SINGLE_THREAD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
MEL_FILTERBANK = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=512, n_mels=40)
RELEVANCE_FACTOR, TRAINING_FRAMES = 16, 20_000


def extract_features(wav: bytes) -> FloatArray:
    samples, _ = soundfile.read(io.BytesIO(wav), dtype="float32")
    mel_power = MEL_FILTERBANK @ np.abs(librosa.stft(samples, n_fft=512, win_length=400, hop_length=160)) ** 2
    cepstra = librosa.feature.mfcc(S=librosa.power_to_db(mel_power), n_mfcc=20)
    frames = np.vstack([cepstra, librosa.feature.delta(cepstra), librosa.feature.delta(cepstra, order=2)]).T
    frames = frames[librosa.power_to_db(mel_power.sum(axis=0), ref=np.max) > -35]
    return (frames - frames.mean(axis=0)) / frames.std(axis=0)


class GmmUbmBaseline:
    def __init__(self, component_count: int, enrollment_wavs: Sequence[bytes]) -> None:
        speaker_features = [extract_features(wav) for wav in enrollment_wavs]
        self._ubm = GaussianMixture(
            component_count, covariance_type="diag", reg_covar=0.02, max_iter=3, init_params="k-means++", random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._ubm.fit(np.random.default_rng(0).permutation(np.vstack(speaker_features))[:TRAINING_FRAMES])
        self._speakers = [self._adapt_means(frames) for frames in speaker_features]

    def _adapt_means(self, frames: FloatArray) -> GaussianMixture:
        speaker, responsibilities = copy.deepcopy(self._ubm), self._ubm.predict_proba(frames)
        speaker.means_ = (responsibilities.T @ frames + RELEVANCE_FACTOR * speaker.means_) / (
            responsibilities.sum(axis=0)[:, None] + RELEVANCE_FACTOR
        )
        return speaker

    def verify_probe(self, speaker: int, wav: bytes) -> bool:
        frames = extract_features(wav)
        return bool(self._speakers[speaker % len(self._speakers)].score(frames) > self._ubm.score(frames))

    def create_server(self, directory: Path, workers: int) -> Server:
        (file := directory / f"baseline-{workers}.pickle").write_bytes(pickle.dumps(self))
        command = [sys.executable, "-m", "uvicorn", f"{__name__}:create_app", "--factory", "--no-access-log"]
        command += ["--timeout-worker-healthcheck", "60"]  # librosa is slow to load
        return Server(
            command, {"BASELINE_PICKLE": str(file), **SINGLE_THREAD_ENVIRONMENT}, directory / "baseline.log", workers
        )


def create_app() -> FastAPI:
    app, baseline = FastAPI(), pickle.loads(Path(os.environ["BASELINE_PICKLE"]).read_bytes())

    @app.get("/readyz")
    async def get_readiness() -> dict[str, str]:
        return {}

    @app.post("/v1/speakers/{speaker}/verify")
    async def verify_speaker(speaker: int, request: Request) -> dict[str, str]:
        # Runs on the event loop, because a thread pool would only add GIL contention.
        return {"reason": "match" if baseline.verify_probe(speaker, await request.body()) else "mismatch"}

    return app
