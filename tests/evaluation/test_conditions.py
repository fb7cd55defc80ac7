import numpy as np
import pytest
import soundfile
from scipy import signal

from app.engine import SAMPLE_RATE
from app.evaluation.conditions import ChannelConfig, build_conditions

TIME = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
SOURCE = (0.1 * np.sin(2 * np.pi * 1000 * TIME)).astype(np.float32)


@pytest.fixture
def directories(tmp_path):
    """Noises that are tones of 2 and 3 kHz, and impulse responses that are delays of 100 and 200 samples."""
    for name in ("noises", "rooms"):
        (tmp_path / name).mkdir()
    for index, (frequency_hz, delay) in enumerate([(2000, 100), (3000, 200)]):
        soundfile.write(tmp_path / f"noises/{index}.wav", 0.5 * np.sin(2 * np.pi * frequency_hz * TIME), SAMPLE_RATE)
        soundfile.write(tmp_path / f"rooms/{index}.wav", 0.5 * signal.unit_impulse(4000, delay), SAMPLE_RATE)
    return tmp_path / "noises", tmp_path / "rooms"


def apply_probe_channel(name, config, samples=SOURCE, seed=0):
    (condition,) = build_conditions([name], config)
    output = condition.probe_channel(samples, np.random.default_rng(seed))
    assert (output.dtype, output.shape) == (samples.dtype, samples.shape)
    return output


def measure_power_db(samples, frequency_hz):
    return 20 * np.log10(np.abs(samples @ np.exp(2j * np.pi * frequency_hz * TIME)))


def test_noise_is_a_random_recording_at_10_db_snr(directories):
    frequencies = set()
    for seed in range(8):
        output = apply_probe_channel("noise", ChannelConfig(*directories), seed=seed)
        noise_db, frequency_hz = max((measure_power_db(output, hz), hz) for hz in (2000, 3000))
        assert measure_power_db(output, 1000) - noise_db == pytest.approx(10, abs=0.1)
        frequencies.add(frequency_hz)
    assert frequencies == {2000, 3000}


def test_room_is_a_random_impulse_response(directories):
    impulse = signal.unit_impulse(1000, dtype=np.float32)
    delays = {apply_probe_channel("room", ChannelConfig(*directories), impulse, seed).argmax() for seed in range(8)}
    assert delays == {100, 200}


@pytest.mark.parametrize("seed", range(4))
def test_office_uses_the_last_noise_and_room_unless_others_are_given(directories, seed):
    noises, rooms = directories
    custom = ChannelConfig(office_noise=noises / "0.wav", office_room=rooms / "0.wav", office_snr_db=15)
    for config, frequency_hz, delay, snr_db in [(ChannelConfig(*directories), 3000, 200, 20), (custom, 2000, 100, 15)]:
        output = apply_probe_channel("both-office", config, seed=seed)
        assert measure_power_db(output, 1000) - measure_power_db(output, frequency_hz) == pytest.approx(snr_db, abs=0.1)
        impulse = signal.unit_impulse(1000, dtype=np.float32)
        assert apply_probe_channel("both-office", config, impulse, seed).argmax() == delay


def test_phone_passes_only_the_telephone_band():
    tones = sum(0.1 * np.sin(2 * np.pi * hz * TIME) for hz in (80, 1000, 5000)).astype(np.float32)
    output = apply_probe_channel("phone", ChannelConfig(), tones)
    assert measure_power_db(output, 1000) == pytest.approx(measure_power_db(tones, 1000), abs=0.5)
    assert max(measure_power_db(output, hz) for hz in (80, 5000)) < measure_power_db(output, 1000) - 40
