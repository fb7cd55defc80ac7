"""The detection rate and the false-alarm rate of the replay check.

    uv run python -m benchmarks.replay CORPUS...

Each 5 s of a speaker's audio is a fresh clip, and is checked against the rest of that audio. A replay starts
at a random sample, and is checked against all of it. Clips that the service would not score are excluded.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soxr
from threadpoolctl import threadpool_limits

from app import resources
from app.datasets.corpus import decode_clips
from app.datasets.effects import transcode
from app.datasets.speakers import find_speakers
from app.engine import SAMPLE_RATE
from app.engine.formats.model_file import load_model
from app.engine.frontend.fingerprint import compute_fingerprint, contains_replay
from app.engine.frontend.waveform import Waveform
from app.engine.probe import find_probe_error

FRONT_END = load_model(resources.read_model("default")).scorer.front_end
CLIP_SAMPLES, REPLAYS_PER_LENGTH = 5 * SAMPLE_RATE, 2


def transcode_narrowband(codec: str, samples: np.ndarray) -> np.ndarray:
    return soxr.resample(transcode(soxr.resample(samples, SAMPLE_RATE, 8000), 8000, "WAV", codec), 8000, SAMPLE_RATE)


def make_codec(file_format: str, codec: str, **options: object) -> Callable[[np.ndarray], np.ndarray]:
    return partial(transcode, sample_rate=SAMPLE_RATE, file_format=file_format, codec=codec, **options)


DISTORTIONS = {
    "30 dB quieter, in 16 bits": lambda samples: np.round(samples * 1036) / 2**15,
    "8 kHz mu-law": partial(transcode_narrowband, "ULAW"),
    "8 kHz GSM": partial(transcode_narrowband, "GSM610"),
    "MP3, 24 kbit/s": make_codec("MP3", "MPEG_LAYER_III", compression_level=0.9, bitrate_mode="CONSTANT"),
    "low-bitrate Opus": make_codec("OGG", "OPUS", compression_level=0.96),
}


def passes_quality_gate(samples: np.ndarray) -> bool:
    return not find_probe_error(FRONT_END.extract_features(samples), FRONT_END.probe_limits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", metavar="CORPUS", type=Path, nargs="+")
    rng, flagged, durations = np.random.default_rng(0), defaultdict(list), []
    for speaker in find_speakers(parser.parse_args().corpora, rng):
        audio = np.concatenate([decode_clips(session.clips) for session in speaker.sessions])
        clips = [audio[start : start + CLIP_SAMPLES] for start in range(0, len(audio) - CLIP_SAMPLES, CLIP_SAMPLES)]
        fingerprints = [compute_fingerprint(Waveform(clip)) for clip in clips]
        for index, clip in enumerate(clips):
            if passes_quality_gate(clip):
                start_time = time.perf_counter()
                flagged["fresh clips"].append(
                    contains_replay(
                        compute_fingerprint(Waveform(clip)), fingerprints[:index] + fingerprints[index + 1 :]
                    )
                )
                durations.append(time.perf_counter() - start_time)
        fingerprints = [compute_fingerprint(Waveform(audio))]
        for seconds in (5, 2) * REPLAYS_PER_LENGTH:
            excerpt = audio[rng.integers(len(audio) - CLIP_SAMPLES) :][: seconds * SAMPLE_RATE]
            for name, distort in DISTORTIONS.items():
                if passes_quality_gate(replay := distort(excerpt)):
                    flagged[f"{seconds} s, {name}"].append(
                        contains_replay(compute_fingerprint(Waveform(replay)), fingerprints)
                    )
    for name, outcomes in sorted(flagged.items()):
        print(f"{name:32}{sum(outcomes):5} of {len(outcomes):5} flagged, {np.mean(outcomes):.1%}")
    print(f"The median check took {1000 * np.median(durations):.2f} ms.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
