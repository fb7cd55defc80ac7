"""Fusion of the GMM's score with an encoder's: the model's own encoder, or a larger network as a second opinion."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.network import Network
from app.engine.neural.embedding import Chunking
from app.engine.neural.frame_encoder import FrameEncoder
from app.engine.scoring.calibration import Calibrator
from app.engine.scoring.decision import Thresholds
from app.engine.scoring.normalization import Cohort


@dataclass(frozen=True)
class NetworkReference:
    """A second opinion's network, which is not part of the model file."""

    sha256: str
    source: str  # the path or Hugging Face name that calibration loaded it from


@dataclass(frozen=True, eq=False)
class CascadeGate:
    """Lets a reliable GMM score stand without the encoder. Only second opinions of model format 1 have one."""

    clean_detector: Network  # of the side information: positive if both recordings are clean and share no channel
    gmm_thresholds: Thresholds  # outside them, the GMM score may be final
    accept_margin: float  # `gmm_thresholds.accept` less the default accept threshold; applies to stricter ones too

    def can_skip_encoder(self, gmm_score: float, side_info: FloatArray, thresholds: Thresholds) -> bool:
        """Whether `gmm_score` is final, given (C, 1) `side_info`. An undecided score never is."""
        if gmm_score >= max(self.gmm_thresholds.accept, round(thresholds.accept + self.accept_margin, 3)):
            return bool(self.clean_detector(side_info).item() > 0)
        return gmm_score < min(self.gmm_thresholds.reject, thresholds.reject)


@dataclass(frozen=True, eq=False)
class EncoderFusion:
    network: FrameEncoder | NetworkReference
    cohort: Cohort
    calibrator: Calibrator  # of the GMM score and the cohort's two scores
    side_info_rows: list[int]  # the rows that `calibrator` reads
    probe_chunking: Chunking
    enrollment_chunking: Chunking
    gate: CascadeGate | None = None

    def fuse_scores(self, gmm_scores: FloatArray, cohort_scores: FloatArray, side_info: FloatArray) -> FloatArray:
        """Return (N,) LLRs for (N,) `gmm_scores`, (2, N) `cohort_scores` and (C, N) or (C, 1) `side_info`."""
        rows = side_info[self.side_info_rows]
        if self.gate:
            rows = np.vstack([rows, np.tanh(self.gate.clean_detector(side_info) / 2)])
        return self.calibrator.compute_llrs(np.vstack([gmm_scores, cohort_scores]), rows)
