import numpy as np
import soundfile

from app.datasets.effects import change_speed
from app.engine import SAMPLE_RATE
from tests.audio.transcoding import example


def write_twelve_voices(directory):
    """Write a 12-speaker corpus: the three example voices, speed-perturbed by four factors."""
    rows = ["speaker\tsex\tSource"]
    for voice, sex in [("cori", "f"), ("john", "m"), ("ljspeech", "f")]:
        sessions = example(voice, "enroll"), np.concatenate([example(voice, f"probe-{n}") for n in range(2, 5)])
        for speed in (0.8, 0.9, 1, 1.12):
            (speaker := directory / f"{voice}-{speed}").mkdir(parents=True)
            rows.append(f"{speaker.name}\t{sex}\t{voice}")
            for index, samples in enumerate(sessions):
                perturbed = change_speed(samples, speed)[: 18 * SAMPLE_RATE]
                soundfile.write(speaker / f"{index}.wav", perturbed, SAMPLE_RATE)
    (directory / "speakers.tsv").write_text("\n".join(rows))
    return directory
