"""`voxseal verify` and `voxseal identify`."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.api.support import create_key_headers, encode_wav, enroll, list_items, load_wav
from tests.cli.client_support import (
    CORI_PROBE,
    JOHN_PROBE,
    run_cli,
    run_cli_json,
)


def test_verify_exits_with_zero_only_on_accept(john):
    Path("silence.wav").write_bytes(encode_wav(np.zeros(16_000)))
    results = [run_cli("verify", "john", file) for file in (JOHN_PROBE, CORI_PROBE, "silence.wav")]
    assert [(result.exit_code, result.stdout.splitlines()[0]) for result in results] == [
        (0, "accept (match): john"),
        (3, "reject (mismatch): john"),
        (4, "undecided (no_speech): john"),
    ]
    assert "accept from" in results[0].stdout
    assert run_cli("verify", "nobody", JOHN_PROBE).exit_code == 1
    assert run_cli_json("verify", "nobody", JOHN_PROBE)["code"] == "speaker_not_found"
    assert (run_cli("verify", "--help", JOHN_PROBE).exit_code, run_cli("verify", "--help").exit_code) == (2, 0)


def test_client_key_gets_verdict_without_score(api, john):
    key = create_key_headers(api, "client")["Authorization"].removeprefix("Bearer ")
    result = run_cli("verify", "john", JOHN_PROBE, "--reference", "+47 1", VOXSEAL_API_KEY=key)
    assert result.exit_code == 0 and "Score" not in result.stdout
    assert list_items(api, "/v1/verifications")[0]["reference"] == "+47 1"


def test_identify_prints_match_or_no_match(api, john):
    enroll(api, "+cori", load_wav("cori", "enroll")).raise_for_status()
    match = run_cli("identify", CORI_PROBE)
    assert match.exit_code == 0 and match.stdout.startswith("accept (match): +cori\n") and "Candidate 1" in match.stdout
    no_match = run_cli("identify", JOHN_PROBE, "--speaker", "+cori")
    assert no_match.exit_code in (3, 4) and "nobody is named" in no_match.stdout
    assert run_cli_json("identify", JOHN_PROBE, "--speaker", "+cori", "--speaker", "john")["speaker_id"] == "john"


def test_verify_avoids_slow_imports(john):
    code = (
        "import sys; from app.cli.main import cli; cli(standalone_mode=False); "
        "print({'numpy', 'fastapi', 'sqlalchemy'} & sys.modules.keys())"
    )
    lines = subprocess.check_output([sys.executable, "-c", code, "verify", "john", JOHN_PROBE], text=True).splitlines()
    assert (lines[0], lines[-1]) == ("accept (match): john", "set()")
