"""Enroll a speaker, verify two probes and erase the speaker, with httpx. Needs an enroller or admin key."""

import os
import uuid
from pathlib import Path
from urllib.parse import quote

import httpx

EXAMPLES_DIRECTORY = Path(__file__).parent


def exit_on_error(response: httpx.Response) -> None:
    if response.is_error:
        response.read()
        raise SystemExit(f"{response.status_code}: {response.text}")


with httpx.Client(
    base_url=os.environ.get("VOXSEAL_URL", "http://127.0.0.1:8000"),
    headers={"Authorization": f"Bearer {os.environ['VOXSEAL_API_KEY']}"},
    event_hooks={"response": [exit_on_error]},
    timeout=60,
) as api:
    speaker_url = f"/v1/speakers/{quote('example|john', safe='')}"

    recording = (EXAMPLES_DIRECTORY / "john/enroll.opus").read_bytes()
    enrolled = api.post(
        f"{speaker_url}/enrollments", content=recording, params={"consent_reference": "form-2291"}
    ).json()
    print(f"{enrolled['status']}, with {enrolled['speech_seconds']} s of speech")

    for probe in ["john/probe-1.opus", "cori/probe-1.opus"]:
        login_id = uuid.uuid4().hex  # a retry with the same reference returns the same result
        result = api.post(
            f"{speaker_url}/verify", content=(EXAMPLES_DIRECTORY / probe).read_bytes(), params={"reference": login_id}
        ).json()
        # The status is 200 for every verdict, so check the verdict field.
        print(f"{probe}: {'let in' if result['verdict'] == 'accept' else 'kept out'}")

    api.delete(speaker_url)
