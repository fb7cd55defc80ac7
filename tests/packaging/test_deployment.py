"""The topology of docker-compose.yml, run as local processes. VOXSEAL_TEST_NGINX is the path of nginx."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml

from tests.api.support import (
    assert_problem,
    begin_request,
    build_auth_headers,
    create_client,
    encode_pcm,
    enroll,
    get_speaker_url,
    list_items,
    load_wav,
    verify,
    verify_stream,
    wait_until,
)
from tests.audio.transcoding import example
from tests.cli.support import find_free_port, is_listening, run_server_process

ROOT = Path(__file__).parents[2]
NGINX = os.environ.get("VOXSEAL_TEST_NGINX")
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
REPLICAS = "voxseal-1", "voxseal-2"
SPEAKER = "jöhn+private|42?@example.com"


def get_service_address(service):
    return SERVICES[service]["networks"]["default"]["ipv4_address"]


def test_secrets_are_required_and_only_nginx_is_trusted_and_published():
    for service in SERVICES.values():
        for name, value in service.get("environment", {}).items():
            assert not name.endswith(("KEY", "PASSWORD")) or re.fullmatch(r"\$\{\w+:\?.+\}", value)
    assert {SERVICES[name]["environment"]["VOXSEAL_TRUSTED_PROXIES"] for name in REPLICAS} == {
        get_service_address("nginx")
    }
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["nginx"]


@contextmanager
def run_gateway(directory, replicas, key):
    """Run nginx with deploy/nginx.conf, changing only its addresses and temporary directory."""
    port, text = find_free_port(), (ROOT / "deploy/nginx.conf").read_text().replace("/tmp/", f"{directory}/")
    for name, replica in zip(REPLICAS, replicas, strict=True):
        text = text.replace(f"{get_service_address(name)}:8000", f"127.0.0.1:{replica.base_url.port}")
    assert re.findall(r"^ *server ([^{:]+):", text, re.MULTILINE) == ["127.0.0.1"] * 2
    (directory / "nginx.conf").write_text(text.replace("listen 8080", f"listen 127.0.0.1:{port}"))

    def is_ready():
        assert process.poll() is None, (directory / "nginx.log").read_text()
        return is_listening(port)

    command = [NGINX, "-c", directory / "nginx.conf", "-e", "stderr", "-g", "daemon off;"]
    with (directory / "nginx.log").open("a") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            wait_until(is_ready)
            with create_client(port, key) as client:
                yield client
        finally:
            process.terminate()


@pytest.mark.skipif(not NGINX, reason="VOXSEAL_TEST_NGINX is not set")
def test_two_replicas_behind_nginx(settings, tmp_path):
    if settings.database_url is None:
        pytest.skip("the deployment requires PostgreSQL")
    key = settings.admin_key.get_secret_value()
    variables = {
        "VOXSEAL_DATABASE_URL": settings.database_url.get_secret_value(),
        "VOXSEAL_ADMIN_KEY": key,
        "VOXSEAL_ENCRYPTION_KEY": settings.encryption_key[0].get_secret_value(),
        "VOXSEAL_TRUSTED_PROXIES": "127.0.0.1",
        "VOXSEAL_REPLAY_CHECK": "false",
    }
    with ExitStack() as stack:
        servers = [stack.enter_context(run_server_process(tmp_path, **variables)) for _ in REPLICAS]
        api = stack.enter_context(run_gateway(tmp_path, [replica for replica, _ in servers], key))

        assert enroll(api, SPEAKER, load_wav("john", "enroll")).json()["id"] == SPEAKER
        assert [verify(api, SPEAKER, load_wav(), reference="private").json()["verdict"] for _ in range(4)] == [
            "accept"
        ] * 4
        assert verify_stream(api, SPEAKER, encode_pcm(example("john", "probe-1")))["verdict"] == "accept"
        api.get("/healthz", headers={"X-Forwarded-For": "203.0.113.7", "X-Request-ID": "private id"})
        assert_problem(api.get("/v1/speakers/private%2Fenrollments"), 422, "invalid_request")
        assert_problem(api.get("/private"), 404, "not_found")

        with begin_request(api, f"POST {get_speaker_url(SPEAKER)}/verify", {"Content-Length": 10**6}) as connection:
            assert connection.recv(12) == b"HTTP/1.1 401"  # nginx did not buffer the body
        assert_problem(verify(api, SPEAKER, bytes(20 * 2**20), build_auth_headers("private")), 401, "unauthenticated")
        assert_problem(verify(api, SPEAKER, iter([bytes(2**20)] * 60)), 413, "audio_too_large")

        templates = {}
        for template, methods in api.get("/openapi.json").json()["paths"].items():
            response = api.request(next(iter(methods)), re.sub(r"\{\w+\}", "private", template))
            templates[response.headers["X-Request-ID"]] = template

        for _, process in servers:
            assert [verify(api, SPEAKER, load_wav()).json()["verdict"] for _ in range(4)] == ["accept"] * 4
            assert len(list_items(api, "/v1/speakers")) == 1
            process.terminate()
            process.wait()
        response = verify(api, SPEAKER, load_wav())
        assert_problem(response, 503, "no_replica")
        assert response.headers["Retry-After"] == "5"

    for name in "log", "nginx.log":
        text = (tmp_path / name).read_text()
        assert [word for word in ("private", "203.0.113.7", key) if word in text] == []
        routes = {entry.get("request_id"): entry.get("route") for entry in map(json.loads, text.splitlines())}
        assert templates.items() <= routes.items()
        assert "/v1/speakers/{speaker_id}/verify/stream" in routes.values()
    assert len({json.loads(line)["upstream"] for line in text.splitlines()[:12]}) >= 2
