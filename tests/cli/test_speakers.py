"""`voxseal speakers`."""

from app.cli import client
from tests.api.support import enroll, get_speaker_url, load_wav
from tests.cli.client_support import (
    JOHN_PROBE,
    get_error_line,
    run_cli,
    run_cli_json,
)


def test_ids_are_escaped_across_pages(api, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    ids = ["[bold]a[red] :smile:", "auth0|42?x=1#%41", "+47 田中", "-x", "right\u202eleft"]
    for speaker_id in ids:
        assert run_cli("enroll", "--", speaker_id, JOHN_PROBE).exit_code == 0
    assert [speaker["id"] for speaker in run_cli_json("speakers", "list")["items"]] == ids
    lines = run_cli("speakers", "list").stdout.splitlines()[1:]
    assert [line.split("  ")[0] for line in lines] == [*ids[:-1], r"right\u202eleft"]
    api.patch(get_speaker_url(ids[0]), json={"metadata": {"note": "\x1b[2J\x9b2J"}}).raise_for_status()
    assert r'{"note": "\u001b[2J\x9b2J"}' in run_cli("speakers", "show", ids[0]).stdout
    assert r"Cannot read \x1b[2J\n.wav: No such file" in get_error_line(run_cli("verify", "john", "\x1b[2J\n.wav"))


def test_erase_requires_confirmation(api, john):
    for reply in ("n\n", ""):
        assert run_cli("speakers", "erase", "john", input=reply).exit_code == 1
    assert run_cli_json("speakers", "show", "john")["status"] == "enrolled"
    assert "vxe_" in run_cli("speakers", "erase", "john", input="y\n").stdout
    enroll(api, "john", load_wav()).raise_for_status()
    assert run_cli_json("speakers", "erase", "john", "--yes")["receipt"].startswith("vxe_")
    assert run_cli("speakers", "list").stdout == "There are no speakers.\n"
