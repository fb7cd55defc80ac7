"""Uses the package that openapi-python-client generates. Arguments: URL, key, enrollment file, probe file."""

import sys
from pathlib import Path

from voxseal_client import AuthenticatedClient
from voxseal_client.api.enrollments import enroll
from voxseal_client.api.verifications import verify
from voxseal_client.models import Problem
from voxseal_client.types import File

url, key, enrollment_path, probe_path = sys.argv[1:]
client = AuthenticatedClient(url, key, httpx_args={"trust_env": False}, raise_on_unexpected_status=True)
speaker = enroll.sync("john", client=client, body=File(Path(enrollment_path).read_bytes()))
verification = verify.sync("john", client=client, body=File(Path(probe_path).read_bytes()))
problem = verify.sync("nobody", client=client, body=File(Path(probe_path).read_bytes()))
assert isinstance(problem, Problem)
print(speaker.status, verification.verdict, problem.code)
