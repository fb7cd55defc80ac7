"""Training or fine-tuning the encoder on recordings, on a GPU if there is one."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from app.datasets.augmentation import Augmenter, tile_from_random_offset
from app.engine import SAMPLE_RATE
from app.engine.frontend.spectrum import SpectrumConfig, build_mel_filter_bank, build_window
from app.engine.neural.frame_encoder import FrameEncoder
from app.training.encoder.batches import ChannelBank, Corpus, Spectrogram, generate_batches
from app.training.encoder.network import Architecture, EncoderNetwork
from app.training.encoder.onnx_io import export_network, import_network
from app.training.encoder.optimization import SpeakerClassifier, fit_classifier
from app.training.jobs.context import JobContext
from app.training.recipe import EncoderSection
from app.training.recordings import CACHE_DTYPE, Recording

MAX_BANK_SIZE, NOISE_SAMPLES, ROOM_SAMPLES = 1500, 6 * SAMPLE_RATE, SAMPLE_RATE
NOISES_PER_BABBLE, BABBLE_VOICES, BABBLE_GAIN = 6, (3, 8), 0.5


def train_encoder(
    recordings: Sequence[Recording],
    augmenter: Augmenter,
    spectrum_config: SpectrumConfig,
    config: EncoderSection,
    initial_encoder: FrameEncoder | None,
    job: JobContext,
) -> bytes:
    """Return the ONNX graph. Holds `recordings` in the device's memory, at 115 MB an hour."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(job.seed)
    torch.set_flush_denormal(True)
    band_count = spectrum_config.mel_band_count
    network = (
        import_network(initial_encoder.graph.tobytes(), band_count)
        if initial_encoder
        else EncoderNetwork(Architecture(**config.architecture.model_dump()), band_count)
    )
    corpus = _load_corpus(recordings, device)
    window, filter_bank = build_window(spectrum_config), build_mel_filter_bank(spectrum_config).T
    spectrogram = Spectrogram(
        torch.tensor(window, device=device),
        spectrum_config.frame_shift_samples,
        torch.tensor(filter_bank, device=device),
    )
    bank = _build_channel_bank(recordings, augmenter, min(MAX_BANK_SIZE, config.steps), device, job)
    task = job.progress.add_task("Training the encoder", total=config.steps)
    with threadpool_limits(job.workers.thread_count):
        fit_classifier(
            SpeakerClassifier(network, corpus.speaker_count).to(device),
            partial(generate_batches, corpus, spectrogram, bank, config.batch_size),
            config.steps,
            config.learning_rate,
            job.directory / "encoder-checkpoint",
            job.seed,
            lambda step: job.progress.update(task, completed=step),
        )
    return export_network(network, band_count)


def _load_corpus(recordings: Sequence[Recording], device: torch.device) -> Corpus:
    lengths = np.array([round(recording.seconds * SAMPLE_RATE) for recording in recordings])
    samples = torch.empty(int(lengths.sum()), dtype=torch.float16, device=device)
    for recording, part in zip(recordings, torch.split(samples, lengths.tolist()), strict=True):
        part.copy_(torch.from_numpy(np.fromfile(recording.samples_file, CACHE_DTYPE)))
    labels = np.unique([recording.speaker for recording in recordings], return_inverse=True)[1]
    return Corpus(samples, lengths.cumsum() - lengths, lengths, labels)


def _build_channel_bank(
    recordings: Sequence[Recording], augmenter: Augmenter, size: int, device: torch.device, job: JobContext
) -> ChannelBank:
    def sample_noise(index: int) -> Tensor:
        rng = job.make_rng("encoder noise", index)
        is_babble = index >= size
        if is_babble:
            chosen = rng.choice(len(recordings), rng.integers(*BABBLE_VOICES))
            sources = [(recordings[each].read_random_crop(rng, NOISE_SAMPLES / SAMPLE_RATE), 1.0) for each in chosen]
        else:
            sources = [(augmenter.sample_noise(rng), 1.0)]
            sources += [(augmenter.sample_noise(rng), rng.uniform(0.1, 1))] if rng.random() < 0.3 else []
        noise = np.sum(
            [gain * tile_from_random_offset(each, NOISE_SAMPLES, rng) / (each.std() + 1e-6) for each, gain in sources],
            0,
        )
        return torch.tensor((BABBLE_GAIN if is_babble else 1) * noise / (noise.std() + 1e-6), dtype=torch.float16)

    def sample_room(index: int) -> Tensor:
        response = augmenter.sample_impulse_response(job.make_rng("encoder room", index))[:ROOM_SAMPLES]
        padded = np.pad(response / np.linalg.norm(response), (0, ROOM_SAMPLES - len(response)))
        return torch.tensor(padded, dtype=torch.float32)

    noises = job.map("Simulating noises", sample_noise, range(size + size // NOISES_PER_BABBLE))
    rooms = job.map("Simulating rooms", sample_room, range(size))
    return ChannelBank(torch.stack(noises).to(device), torch.stack(rooms).to(device))
