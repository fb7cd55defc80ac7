"""A replica that is still loading a model, or downloading its network, at startup."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from app import network_loader
from app.services import startup
from tests.api.support import load_wav, run_test_server, verify
from tests.engine.neural.support import create_second_opinion_model
from tests.faults.support import enroll_examples
from tests.services.support import with_initial_model


@pytest.mark.parametrize(
    ("is_first_start", "module", "slow_function"),
    [(True, startup, "load_validated_model"), (False, network_loader, "_read_source")],
    ids=["validation", "download"],
)
def test_another_replica_starts_and_serves(
    settings, tmp_path, inject_before_call, is_first_start, module, slow_function
):
    def start_and_serve():
        with run_test_server(settings) as api:
            enroll_examples(api, "john")
            assert verify(api, "john", load_wav()).json()["verdict"] == "accept"

    settings = with_initial_model(
        settings, None if is_first_start else create_second_opinion_model(tmp_path / "net.onnx")
    )
    if not is_first_start:
        startup.initialize_database(settings)
    with ThreadPoolExecutor(1) as pool:
        inject_before_call(module, slow_function, lambda: pool.submit(start_and_serve).result(timeout=60))
        assert startup.initialize_database(settings).warnings == ()
    print(f"another replica started, enrolled and verified during {slow_function}")
