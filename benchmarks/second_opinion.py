"""The CPU time of a model with a second opinion against its network alone, with nine target trials per non-target one.

The model is timed from bytes to verdict. The network alone is timed in onnxruntime only, on precomputed features of
the whole probe. The audio is clean.
"""

import io
import time

import numpy as np
import soundfile

from app.audio.decoding import decode
from app.engine import SAMPLE_RATE
from app.engine.neural.onnx_embedder import OnnxEmbedder
from app.engine.verification import verify_samples
from app.evaluation.conditions import CLEAN
from benchmarks.trial_setup import open_trial_setup


def main() -> None:
    with open_trial_setup(__doc__, with_conditions=False) as setup:
        if not isinstance(embedder := setup.model.attached_encoder, OnnxEmbedder):
            raise SystemExit("--model must have a second opinion.")
        trials = setup.build_trials()
        voiceprints = setup.load_voiceprints(trials, CLEAN)
        is_enrolled = np.isin(trials.pairs[:, 0], list(voiceprints))
        targets, nontargets = (
            trials.pairs[is_enrolled & trials.is_target],
            trials.pairs[is_enrolled & ~trials.is_target],
        )
        pairs = [*targets, *np.random.default_rng(0).permutation(nontargets)[: len(targets) // 9]]
        model_seconds = network_seconds = 0.0
        for enrollment_index, probe_index in pairs:
            samples = trials.probes[probe_index].read_samples()
            soundfile.write(wav := io.BytesIO(), samples.clip(-1, 1), SAMPLE_RATE, format="WAV")
            features = embedder.compute_features(samples)
            start = time.process_time()
            verify_samples(setup.model, voiceprints[enrollment_index], decode(wav.getvalue()), setup.thresholds)
            middle = time.process_time()
            embedder.run_network(features)
            network_seconds += time.process_time() - middle
            model_seconds += middle - start
    model_ms, network_ms = (1000 * seconds / len(pairs) for seconds in (model_seconds, network_seconds))
    print(f"{len(pairs)} trials: model {model_ms:.1f} ms, network {network_ms:.1f} ms: {model_ms / network_ms:.2f}")


if __name__ == "__main__":
    main()
