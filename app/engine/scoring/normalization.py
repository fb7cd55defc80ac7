"""Adaptive score normalization for embeddings: a high cosine is weaker evidence where the cohort is dense."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Cohort:
    mean: FloatArray  # (D,)
    centroids: FloatArray  # (K, D): each averages several similar speakers, so a model has no individual's embedding
    top_count: int = 20

    def compute_scores(self, pairs: FloatArray, excluded: BoolArray | bool = False) -> FloatArray:
        """Return (2, N) raw scores for (2, N, D) embedding `pairs`, ignoring the (N, K) `excluded` centroids.

        They are the cosine, and the negated mean of both sides' `top_count` highest cosines with the centroids.
        """
        embeddings = center_and_normalize(pairs, self.mean)
        cohort_scores = np.where(excluded, -1, embeddings @ self.centroids.T)
        top_scores = np.partition(cohort_scores, -self.top_count)[..., -self.top_count :]
        return np.array([np.einsum("nd,nd->n", *embeddings), -top_scores.mean(axis=(0, 2))], np.float32)


def center_and_normalize(embeddings: FloatArray, mean: FloatArray | float) -> FloatArray:
    """Length-normalize the last axis, subtract `mean`, and length-normalize again."""
    centered = embeddings / _compute_norms(embeddings) - mean
    return centered / _compute_norms(centered)


def _compute_norms(vectors: FloatArray) -> FloatArray:
    norms: FloatArray = np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return norms
