"""`voxseal enroll` for one speaker."""

from tests.audio.transcoding import EXAMPLES
from tests.cli.client_support import (
    CORI_PROBE,
    JOHN_PROBE,
    get_error_line,
    run_cli,
    run_cli_json,
)


def test_enrollments_accumulate(api):
    first = run_cli("enroll", "john", JOHN_PROBE, "--consent", "form 1&2")
    assert first.exit_code == 0 and "john is enrolling" in first.stdout and "s more" in first.stdout
    speaker = run_cli_json("enroll", "john", EXAMPLES / "john/probe-2.opus", EXAMPLES / "john/probe-3.opus")
    assert (speaker["status"], speaker["consent_reference"]) == ("enrolled", "form 1&2")
    assert "an admin can add --force." in get_error_line(run_cli("enroll", "john", CORI_PROBE))
    assert run_cli_json("enroll", "john", CORI_PROBE, "--replace")["status"] == "enrolling"
