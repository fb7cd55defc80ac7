"""Fitting an encoder network: additive angular margin softmax (Deng et al., 2019)."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from app.training.encoder.batches import DISTINCT_SPEEDS
from app.training.encoder.muon import Muon
from app.training.encoder.network import EncoderNetwork

LOGIT_SCALE, MARGIN = 30.0, 0.25
WARMUP_SHARE, MARGIN_RAMP_SHARE = 0.03, 0.3
SHORT_CROP_SAMPLES, LONG_CROP_SAMPLES, LONG_CROP_SHARE = 30_720, 51_200, 0.08
WEIGHT_DECAY = 0.05
CHECKPOINT_STEPS = 100

type BatchSource = Callable[[int, np.random.Generator], Iterator[tuple[Tensor, Tensor]]]  # takes `crop_samples`


class SpeakerClassifier(nn.Module):
    """An encoder network with a direction for each training class."""

    def __init__(self, network: EncoderNetwork, speaker_count: int) -> None:
        super().__init__()
        self.network = network
        size = network.architecture.embedding_size
        self.directions = nn.Parameter(torch.randn(speaker_count * len(DISTINCT_SPEEDS), size) * 0.1)


def fit_classifier(
    classifier: SpeakerClassifier,
    open_batches: BatchSource,
    step_count: int,
    learning_rate: float,
    checkpoint: Path,
    seed: int,
    report_step: Callable[[int], None],
) -> None:
    """Train in place, from `checkpoint` if it exists."""
    device = classifier.directions.device
    optimizers = _create_optimizers(classifier)
    states: list[nn.Module | torch.optim.Optimizer] = [classifier, *optimizers]
    first_step = 0
    if checkpoint.exists():
        first_step, saved_states = torch.load(checkpoint, device)
        for owner, state in zip(states, saved_states, strict=True):
            owner.load_state_dict(state)
    classifier.train()
    long_crop_step = round(step_count * (1 - LONG_CROP_SHARE))
    for step in range(first_step, step_count):
        if step in (first_step, long_crop_step):
            torch.manual_seed(seed + step)
            crop_samples = SHORT_CROP_SAMPLES if step < long_crop_step else LONG_CROP_SAMPLES
            batches = open_batches(crop_samples, np.random.default_rng([seed, step]))
        share = (step + 1) / (step_count + 1)
        features, classes = next(batches)
        margin = MARGIN * min(1, share / MARGIN_RAMP_SHARE)
        loss = _compute_margin_loss(classifier.network(features), classifier.directions, classes, margin)
        torch.autograd.backward(loss)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * min(share / WARMUP_SHARE, 1 - share)
            optimizer.step()
            optimizer.zero_grad()
        report_step(step + 1)
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == step_count:
            torch.save((step + 1, [owner.state_dict() for owner in states]), checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
    classifier.eval()


def _compute_margin_loss(embeddings: Tensor, directions: Tensor, classes: Tensor, margin: float) -> Tensor:
    embeddings, directions = functional.normalize(embeddings), functional.normalize(directions)
    own = (embeddings * directions[classes]).sum(1, keepdim=True).clamp(-0.999, 0.999)
    penalized = own * math.cos(margin) - (1 - own.square()).sqrt() * math.sin(margin)
    is_own = classes[:, None] == torch.arange(len(directions), device=classes.device)
    logits = LOGIT_SCALE * torch.where(is_own, penalized, embeddings @ directions.T)
    return (logits.logsumexp(1) - LOGIT_SCALE * penalized[:, 0]).mean()


def _create_optimizers(classifier: SpeakerClassifier) -> list[torch.optim.Optimizer]:
    """Muon for the network's matrices, and AdamW for the rest."""
    parameters = list(classifier.network.parameters())
    matrices = [each for each in parameters if each.dim() == 2 and min(each.shape) >= 16]
    others = [each for each in parameters if not any(each is matrix for matrix in matrices)]
    groups: list[dict[str, Any]] = [{"params": others, "weight_decay": 0.0}, {"params": [classifier.directions]}]
    return [
        Muon(matrices, WEIGHT_DECAY),
        torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True),
    ]
