import pytest

from app import resources
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.model_file import load_model
from app.engine.verification import verify_samples
from tests.audio.transcoding import example
from tests.engine.support import VOICES


@pytest.fixture(scope="session")
def model():
    return load_model(resources.read_model("default"))


@pytest.fixture(scope="session")
def voiceprints(model):
    return {voice: estimate_voiceprint(model, extract_statistics(model, example(voice, "enroll"))) for voice in VOICES}


@pytest.fixture(scope="session")
def run_trial(model, voiceprints):
    return lambda voice, samples: verify_samples(model, voiceprints[voice], samples, model.get_thresholds(0.002))
